#!/usr/bin/env bash
# Prints the path of blackbox_exporter, unpacking Debian's package into .bin/ if need be.
# It installs no package and starts no service.
set -euo pipefail

name=blackbox_exporter
package=prometheus-blackbox-exporter
version=v0.23.0 # the one in Debian 12

bin=$(cd "$(dirname "$0")/.." && pwd)/.bin

for found in "$(command -v "$package" || true)" "$(command -v "$name" || true)" "$bin/$name"; do
  if [[ -x $found ]]; then
    echo "$found"
    exit
  fi
done

mkdir -p "$bin"
work=$(mktemp -d "$bin/fetch.XXXXXX")
trap 'rm -rf "$work"' EXIT
cd "$work"

from_debian() {
  command -v apt-get >/dev/null || return
  if ! apt-get -qq download "$package"; then
    # Private package lists need no root.
    local private=(-o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache")
    mkdir -p lists/partial cache
    apt-get -qq "${private[@]}" update && apt-get -qq "${private[@]}" download "$package" || return
  fi
  dpkg -x ./*.deb root && mv "root/usr/bin/$package" "$name"
}

echo "fetching $name into $bin" >&2
from_debian >&2 || GOBIN=$work go install "github.com/prometheus/blackbox_exporter@$version" >&2
mv "$name" "$bin/$name"
echo "$bin/$name"
