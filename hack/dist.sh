#!/usr/bin/env bash
# Builds release archives and their checksums, and tries the one for this machine. release.sh lists the settings.
set -euo pipefail
cd "$(dirname "$0")/.."
. hack/release.sh
read_platforms "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64" 'linux|darwin' "Linux or macOS"

mkdir "$work/out"

# smoke runs an archive's binary away from the checkout, where it has only its embedded policies.
smoke() (
  mkdir -p "$work/smoke"
  cd "$work/smoke"
  tar -xzf "$work/out/$1.tar.gz"
  program=$1/policy-scheduler
  [[ $("$program" --version) == *"$version"* ]] || fail "$1 does not report the version $version"
  [[ $("$program" policies list --policy-configmaps=false) == *topology_spread* ]] || fail "$1 lacks the shipped policies"
  [ -s "$1/lib/tolerations.rego" ] || fail "$1 lacks the shipped libraries"
  if [ "$static" != 0 ]; then
    [[ $(go version -m "$program") == *CGO_ENABLED=0* ]] || fail "$1 is not static"
  fi
)

host=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
for platform in "${platforms[@]}"; do
  name=policy-scheduler_${version}_${platform/\//_}
  mkdir -p "$work/$name"
  build "$platform" "$work/$name/policy-scheduler"
  # Under these names kubectl finds the program as a plugin, and completes its arguments.
  ln -s policy-scheduler "$work/$name/kubectl-policy_scheduler"
  ln -s policy-scheduler "$work/$name/kubectl_complete-policy_scheduler"
  cp -R README.md docs deploy examples "$work/$name"
  # Stock OPA needs the shipped libraries as files.
  mkdir "$work/$name/lib"
  for library in policies/lib_*.rego; do
    cp "$library" "$work/$name/lib/${library#policies/lib_}"
  done
  COPYFILE_DISABLE=1 tar -C "$work" -czf "$work/out/$name.tar.gz" "$name"
  if [ "$platform" = "$host" ]; then
    smoke "$name"
    echo "$dist/$name.tar.gz (built and run)"
  else
    echo "$dist/$name.tar.gz (built, not run)"
  fi
done

checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256)
(cd "$work/out" && "${checksum[@]}" -- *.tar.gz >"policy-scheduler_${version}_checksums.txt")

# Last, so that a failure leaves an earlier release as it was.
mkdir -p "$dist"
mv "$work"/out/* "$dist"
