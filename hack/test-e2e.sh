#!/usr/bin/env bash
# Runs the end-to-end tests. Arguments go to go test.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! hack/tools.sh install kube-controller-manager kube-scheduler; then
  [ -z "${CI:-}" ] || exit 1
  export E2E_SKIP_CONTROLLERS=1
fi

# The test cache cannot see the scheduler's source, hence -count=1.
go test -vet=off -count=1 -timeout=20m ./test/e2e "$@"

if [ -n "${E2E_SKIP_CONTROLLERS:-}" ]; then
  echo "SKIPPED, because they need kube-controller-manager or kube-scheduler:"
  echo "  TestTrial"
  grep -l -e '^controllers:' -e '^beside:' test/e2e/scenarios/*/*.yaml | sed 's/^/  /'
fi
