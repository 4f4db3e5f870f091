#!/usr/bin/env bash
# Finds or installs the programs that the demo, the tests and the linters need.
#
#   hack/tools.sh install NAME...   make each program available
#   hack/tools.sh run COMMAND...    run a command with those programs on PATH
#
# A program in KUBEBUILDER_ASSETS or on PATH is used as it is. Any other is
# installed in the cache folder and linked from .tools/bin.
# Written for bash 3.2, which macOS ships.
set -euo pipefail

KUBERNETES_VERSION=1.34.3
ETCD_VERSION=3.4.16
OPA_VERSION=1.17.0
REGAL_VERSION=0.39.0
GOLANGCI_LINT_VERSION=2.12.2
SETUP_ENVTEST_VERSION=0.25.3
HELM_VERSION=4.2.0
PROMETHEUS_VERSION=2.34.0

links=$(cd "$(dirname "$0")/.." && pwd)/.tools/bin
cache=${POLICY_SCHEDULER_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/policy-scheduler}
export PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH:$links

say() { echo "tools: $*" >&2; }
have() { command -v "$1" >/dev/null; }

# link FILE puts an installed program in .tools/bin. A link that is right is left alone, since it may be in use.
link() {
  [ -x "$1" ] || return 1
  [ "$1" -ef "$links/${1##*/}" ] || { mkdir -p "$links" && ln -sf "$1" "$links/"; }
}

# The from_* functions run as conditions, where set -e is off, so each step checks its own result.

# from_conda NAME PACKAGE VERSION
from_conda() {
  local prefix=$cache/conda/$2-$3 client
  if [ ! -e "$prefix/.complete" ]; then
    for client in micromamba mamba conda ''; do
      [ -n "$client" ] || return 1
      have "$client" && break
    done
    say "installing $2 $3 from conda-forge with $client"
    rm -rf "$prefix"
    "$client" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$2=$3" >&2 || return 1
    touch "$prefix/.complete"
  fi
  link "$prefix/bin/$1"
}

# from_go NAME PACKAGE VERSION
from_go() {
  local folder=$cache/go/$1-$3
  if [ ! -x "$folder/$1" ]; then
    say "installing $1 $3 with go install"
    GOBIN=$folder GOFLAGS='' go install "$2@v$3" >&2 || return 1
  fi
  link "$folder/$1"
}

# from_envtest NAME
from_envtest() {
  local folder
  have setup-envtest ||
    from_go setup-envtest sigs.k8s.io/controller-runtime/tools/setup-envtest "$SETUP_ENVTEST_VERSION" || return 1
  say "installing $1 with setup-envtest"
  # envtest is not built for every patch release.
  folder=$(setup-envtest use "${KUBERNETES_VERSION%.*}.x" --bin-dir "$cache/envtest" --print path) || return 1
  link "$folder/$1"
}

# download URL SHA256 FILE
download() {
  local hash=sha256sum
  have sha256sum || hash='shasum -a 256'
  say "downloading $1"
  mkdir -p "$(dirname "$3")" && curl -fsSL --connect-timeout 20 -o "$3.part" "$1" || return 1
  if [ "$($hash <"$3.part" | cut -d ' ' -f 1)" != "$2" ]; then
    say "$1 does not match its checksum"
    rm -f "$3.part"
    return 1
  fi
  mv "$3.part" "$3"
}

# from_kubernetes_release NAME downloads a server program. The release has them only for Linux.
from_kubernetes_release() {
  local file=$cache/release/$KUBERNETES_VERSION/$1 url sum
  if [ ! -x "$file" ]; then
    [ "$(uname -s)" = Linux ] && have curl || return 1
    url=https://dl.k8s.io/release/v$KUBERNETES_VERSION/bin/linux/$(go env GOHOSTARCH)/$1
    sum=$(curl -fsSL --connect-timeout 20 "$url.sha256") || return 1
    download "$url" "${sum%% *}" "$file" && chmod +x "$file" || return 1
  fi
  link "$file"
}

from_prometheus_release() {
  local release=https://github.com/prometheus/prometheus/releases/download/v$PROMETHEUS_VERSION name folder sum
  name=prometheus-$PROMETHEUS_VERSION.$(go env GOHOSTOS)-$(go env GOHOSTARCH)
  folder=$cache/release/$name
  if [ ! -e "$folder/.complete" ]; then
    have curl || return 1
    sum=$(curl -fsSL --connect-timeout 20 "$release/sha256sums.txt" | grep -F "$name.tar.gz") || return 1
    download "$release/$name.tar.gz" "${sum%% *}" "$folder.tar.gz" || return 1
    tar -xzf "$folder.tar.gz" -C "$cache/release" && rm "$folder.tar.gz" && touch "$folder/.complete" || return 1
  fi
  link "$folder/prometheus"
}

# have_browser looks where the browser test does.
have_browser() {
  have "${CHROMIUM:-chromium}" || have chromium-browser || have google-chrome
}

# from_debian PACKAGE... changes the system, so it runs only in CI, and only as root.
from_debian() {
  [ -n "${CI:-}" ] && [ "$(id -u)" = 0 ] && have apt-get || return 1
  say "installing $* with apt-get"
  apt-get update -qq >&2 && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >&2
}

fetch() {
  case $1 in
  etcd)
    from_conda "$1" etcd "$ETCD_VERSION" || from_envtest "$1" ;;
  kube-apiserver)
    from_conda "$1" kubernetes-server "$KUBERNETES_VERSION" || from_envtest "$1" ;;
  kubectl)
    from_conda "$1" kubernetes-client "$KUBERNETES_VERSION" || from_envtest "$1" ;;
  kube-controller-manager | kube-scheduler)
    from_conda "$1" kubernetes-server "$KUBERNETES_VERSION" || from_kubernetes_release "$1" ;;
  opa)
    from_conda "$1" opa "$OPA_VERSION" || from_go "$1" github.com/open-policy-agent/opa "$OPA_VERSION" ;;
  regal)
    from_conda "$1" regal "$REGAL_VERSION" || from_go "$1" github.com/open-policy-agent/regal "$REGAL_VERSION" ;;
  golangci-lint)
    from_conda "$1" golangci-lint "$GOLANGCI_LINT_VERSION" ||
      from_go "$1" github.com/golangci/golangci-lint/v2/cmd/golangci-lint "$GOLANGCI_LINT_VERSION" ;;
  helm)
    from_conda "$1" kubernetes-helm "$HELM_VERSION" || from_go "$1" helm.sh/helm/v4/cmd/helm "$HELM_VERSION" ;;
  prometheus)
    from_conda "$1" prometheus "$PROMETHEUS_VERSION" || from_prometheus_release ;;
  chromium)
    have_browser || from_debian chromium fonts-dejavu-core ||
      { say "there is no browser; install Chromium or Chrome, or set CHROMIUM to its path" && exit 1; } ;;
  *)
    say "there is no recipe for $1"
    return 1 ;;
  esac
}

# A program in .tools/bin is looked up in the cache again, so that its link follows the versions above.
install_one() {
  local found
  found=$(command -v "$1") || true
  if [ -n "$found" ] && [ "$found" != "$links/$1" ]; then
    return
  fi
  if ! fetch "$1"; then
    say "could not install $1; put it on PATH, or install micromamba and try again"
    exit 1
  fi
}

case ${1:-} in
install)
  shift
  for name in "$@"; do install_one "$name"; done ;;
run)
  shift
  exec "$@" ;;
*)
  echo "usage: $0 install NAME... | run COMMAND..." >&2
  exit 2 ;;
esac
