#!/usr/bin/env bash
# Prints the path of a kubectl for the tests, installing it under .bin/ if need be.
# PATH comes last: the kubectl there may be a wrapper, or too old for the test cluster.
set -euo pipefail

version=1.34.3
scripts=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
bin=$(dirname "$scripts")/.bin

# setup-envtest's bundle includes one.
assets=$("$scripts/kube-assets.sh")
for found in "$assets/kubectl" "$bin/kubectl"; do
  if [[ -x $found ]]; then
    echo "$found"
    exit
  fi
done

if conda=$(command -v micromamba || command -v conda); then
  mkdir -p "$bin"
  work=$(mktemp -d "$bin/install-kubectl.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  echo "kubectl.sh: installing kubectl into $bin" >&2
  "$conda" create --yes --quiet --prefix "$work/env" --override-channels --channel conda-forge "kubernetes-client=$version" >&2
  mv "$work/env/bin/kubectl" "$bin/kubectl"
  echo "$bin/kubectl"
elif ! command -v kubectl; then
  echo "kubectl.sh: found no kubectl in $assets or on PATH; install kubectl or micromamba" >&2
  exit 1
fi
