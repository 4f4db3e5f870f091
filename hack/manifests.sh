#!/usr/bin/env bash
# Writes the plain manifests from the chart, with its default values.
#
#   hack/manifests.sh [FOLDER]   default: deploy
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
folder=${1:-$root/deploy}

mkdir -p "$folder/access"
for file in access/flow-schema.yaml access/metrics-reader.yaml access/scheduler.yaml availability.yaml deployment.yaml service.yaml; do
  objects=$(helm template policy-scheduler "$root/deploy/chart" --namespace policy-scheduler --show-only "templates/$file")
  {
    echo "# Written by \`make manifests\` from deploy/chart/templates/$file. Do not edit."
    # Helm's versions differ in the blank lines that they print. These labels are true only of a Helm release.
    grep -Ev -e '^# Source: ' -e '^$' -e '^ *(helm.sh/chart|app.kubernetes.io/(managed-by|version|instance)):' <<<"$objects"
  } >"$folder/$file"
done
