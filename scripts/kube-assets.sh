#!/usr/bin/env bash
# Prints the folder that holds kube-apiserver and etcd, installing them under .bin/ if need be.
# Usage: scripts/kube-assets.sh [KUBERNETES_VERSION]
set -euo pipefail

version=${1:-1.34.3}
setup_envtest_version=v0.25.3
bin=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.bin
assets=$bin/kube/$version

die() {
  echo "kube-assets.sh: $*" >&2
  exit 1
}

holds_binaries() { [[ -x $1/kube-apiserver && -x $1/etcd ]]; }

if [[ -n ${KUBEBUILDER_ASSETS:-} ]]; then
  holds_binaries "$KUBEBUILDER_ASSETS" || die "KUBEBUILDER_ASSETS=$KUBEBUILDER_ASSETS lacks kube-apiserver or etcd"
  echo "$KUBEBUILDER_ASSETS"
  exit
fi
[[ $version =~ ^1\.[0-9]+\.[0-9]+$ ]] || die "'$version' is not a Kubernetes version such as 1.34.3"

if ! holds_binaries "$assets"; then
  # Test packages start side by side. Each installs into its own folder and publishes it with one link,
  # so that none sees half an install; flock, where there is one, spares the repeated download.
  mkdir -p "$bin/kube"
  if command -v flock >/dev/null; then
    exec 9>"$bin/kube/lock"
    flock 9
  fi
fi

if ! holds_binaries "$assets"; then
  prefix=$(mktemp -d "$bin/kube/install-$version.XXXXXX")
  trap 'rm -rf "$prefix"' EXIT
  echo "kube-assets.sh: installing kube-apiserver $version and etcd" >&2
  if conda=$(command -v micromamba || command -v conda); then
    "$conda" create --yes --quiet --prefix "$prefix/env" --override-channels --channel conda-forge \
      "kubernetes-server=$version" etcd >&2 || die "$conda could not install kubernetes-server $version"
    installed=$prefix/env/bin
  else
    GOBIN=$prefix go install "sigs.k8s.io/controller-runtime/tools/setup-envtest@$setup_envtest_version" >&2
    # envtest is not published for every patch release, so take the newest of the same minor.
    installed=$("$prefix/setup-envtest" use "${version%.*}.x" --bin-dir "$prefix/env" --print path) ||
      die "setup-envtest could not download Kubernetes ${version%.*}; set KUBEBUILDER_ASSETS or install micromamba"
    chmod -R u+w "$prefix"
  fi
  holds_binaries "$installed" || die "the install left no kube-apiserver or etcd in $installed"
  trap - EXIT
  ln -sfn "${installed#"$bin/kube/"}" "$assets"
fi
echo "$assets"
