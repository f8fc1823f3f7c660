#!/usr/bin/env bash
# Prints the path of helm, installing it under .bin/ if PATH has none.
set -euo pipefail

conda_version=4.2.0
module_version=v4.3.2
bin=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.bin

if command -v helm; then
  exit
fi

if [[ ! -x $bin/helm ]]; then
  # Tests call this side by side, so each call installs into its own folder and renames the result into place.
  mkdir -p "$bin"
  work=$(mktemp -d "$bin/install-helm.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  echo "helm.sh: installing helm into $bin" >&2
  if conda=$(command -v micromamba || command -v conda); then
    "$conda" create --yes --quiet --prefix "$work/env" --override-channels --channel conda-forge "kubernetes-helm=$conda_version" >&2
  else
    GOBIN=$work/env/bin go install "helm.sh/helm/v4/cmd/helm@$module_version" >&2
  fi
  mv "$work/env/bin/helm" "$bin/helm"
fi
echo "$bin/helm"
