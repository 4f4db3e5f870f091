#!/usr/bin/env bash
# Runs the Rego tests with stock OPA, and checks how much of the shipped Rego they cover.
set -euo pipefail
cd "$(dirname "$0")/.."

threshold=95

opa test policies test/policies
opa test examples/gpu_pod_sizes
opa test hack/joblog/policy

# One folder at a time, as --policy-dir reads them. test/catalogue runs their CEL and cluster cases.
for dir in examples/policies/*/; do
  if compgen -G "$dir*.rego" >/dev/null; then
    printf '%s: ' "$dir"
    opa test "$dir"
  fi
done

# opa test --threshold would count the tests' own lines, which are always covered.
query='
  shipped := [file | some name, file in input.files; startswith(name, "policies/")]
  covered := sum([file.covered_lines | some file in shipped])
  missed := sum([file.not_covered_lines | some file in shipped])
  percent := floor((100 * covered) / max([1, covered + missed]))'
percent=$(opa test --coverage policies test/policies |
  opa eval --stdin-input --fail --format raw "[percent | $query][0]")

echo "The tests cover $percent% of the shipped Rego."
if [ "$percent" -lt "$threshold" ]; then
  echo "That is below $threshold%. To see the lines: opa test --coverage policies test/policies" >&2
  exit 1
fi
