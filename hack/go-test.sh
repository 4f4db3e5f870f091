#!/usr/bin/env bash
# Runs go test with these arguments, and with every program that any test runs, so that no target relies on an earlier one.
set -euo pipefail
cd "$(dirname "$0")/.."

hack/tools.sh install etcd kube-apiserver kubectl helm opa prometheus

# These two cannot be installed everywhere. Outside CI, their tests are then skipped, and write their names to a list.
if ! hack/tools.sh install kube-controller-manager kube-scheduler; then
  [ -z "${CI:-}" ] || exit 1
  SKIPPED_TESTS=$(mktemp)
  export SKIPPED_TESTS
  trap 'sort "$SKIPPED_TESTS"; rm -f "$SKIPPED_TESTS"' EXIT
fi

hack/tools.sh run go test -vet=off -timeout=20m "$@"
