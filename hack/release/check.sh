#!/usr/bin/env bash
# Performs the walk-through twice, with programs that a user would have: those of this host's
# archive in dist/, and those that `go install` builds from a git URL of the last commit.
set -euo pipefail
cd "$(dirname "$0")/../.."

module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# walk_through PROGRAMS MANIFEST
walk_through() { DEMO_EXIT=1 DEMO_PROGRAMS=$1 DEMO_INSTALL=$2 bin/demo; }

echo "== From the archive"
[[ -f dist/checksums.txt ]] || { echo "run make dist first" >&2 && exit 1; }
cp -R dist "$work/dist"
(
  cd "$work/dist"
  if command -v sha256sum >/dev/null; then sha256sum -c checksums.txt; else shasum -a 256 -c checksums.txt; fi
  archive=$(echo fleetauth_*_"$(go env GOHOSTOS)_$(go env GOHOSTARCH)".tar.gz)
  mkdir ../archive
  tar -C ../archive -xzf "$archive"
  version=$(../archive/fleetauth --version)
  [[ $archive == "fleetauth_${version}_"* ]] || { echo "the operator in $archive says that it is $version" >&2 && exit 1; }
)
walk_through "$work/archive" "$work/dist/install.yaml"

echo "== By go install"
commit=$(git rev-parse HEAD)
git clone --quiet . "$work/clone"
git -C "$work/clone" branch --force checked "$commit"
bin/kubectl kustomize "$work/clone/config/default" >"$work/install.yaml"
(
  cd "$work"
  # A module cache of its own keeps an unpublished commit out of the real one, which serves the
  # dependencies. Git may open only files, so the module cannot come from anywhere but the clone.
  GOPROXY=file://$(go env GOMODCACHE)/cache/download,$(go env GOPROXY)
  export GOPROXY GOMODCACHE=$work/modules GOPRIVATE=$module GOBIN=$work/installed GIT_ALLOW_PROTOCOL=file
  export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.file://$work/clone.insteadOf GIT_CONFIG_VALUE_0=https://$module
  go install -modcacherw "$module@$commit" "$module/cmd/kubectl-fleetauth@$commit"
  installed/fleetauth --version
)
walk_through "$work/installed" "$work/install.yaml"

echo "Both sets of programs performed the walk-through."
