#!/usr/bin/env bash
# Builds the image as an OCI layout in $DIST/image, and pushes it if IMAGE is a name. release.sh lists the other settings.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/release.sh
read_platforms "linux/amd64 linux/arm64" linux Linux

binaries=()
for platform in "${platforms[@]}"; do
  binaries+=("$work/${platform/\//_}")
  build "$platform" "$work/${platform/\//_}"
done
go run ./hack/image -o "$dist/image" -version "$version" -push "${IMAGE:-}" "${binaries[@]}"
