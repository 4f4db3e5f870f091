# What dist.sh and image.sh share. It is sourced, in the project's root.
#
#   VERSION    default: from git describe
#   PLATFORMS  such as "linux/amd64 linux/arm64"
#   DIST       the output folder; default: dist
#   STATIC=0   keeps the caller's compiler flags, so that tests can reuse their build cache
# shellcheck shell=bash

fail() {
  echo "$(basename "$0" .sh): $*" >&2
  exit 1
}

version=${VERSION:-$(git describe --tags --always --dirty 2>/dev/null || echo devel)}
dist=${DIST:-dist}
static=${STATIC:-1}
[[ $version =~ ^[A-Za-z0-9][A-Za-z0-9._+-]*$ ]] || fail "VERSION \"$version\" may hold only letters, digits and . _ + -"

# read_platforms DEFAULT SYSTEMS DESCRIPTION sets the array platforms. SYSTEMS is a pattern for the values of GOOS that are allowed.
read_platforms() {
  local known platform
  read -ra platforms <<<"${PLATFORMS:-$1}"
  [ ${#platforms[@]} -gt 0 ] || fail "PLATFORMS names no platform"
  known=$(go tool dist list | grep -E "^($2)/")
  for platform in "${platforms[@]}"; do
    grep -qxF -- "$platform" <<<"$known" || fail "PLATFORMS: \"$platform\" is not a $3 platform, such as linux/amd64"
  done
}

# build PLATFORM FILE compiles the scheduler.
build() (
  flags=(-ldflags "-s -w -X $(go list -m)/internal/version.Version=$version")
  if [ "$static" != 0 ]; then
    export CGO_ENABLED=0
    flags+=(-trimpath)
  fi
  GOOS=${1%/*} GOARCH=${1#*/} go build "${flags[@]}" -o "$2" ./cmd/policy-scheduler
)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
