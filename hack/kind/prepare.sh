#!/usr/bin/env bash
# Fills bin/e2e with all that e2e.sh needs Go or git for: the suites, the clusters' images, and the last release.
#
# Usage: hack/kind/prepare.sh IMAGE
set -euo pipefail
umask 022
cd "$(dirname "$0")/../.."

released=$(<hack/release/last-commit)
out=$PWD/bin/e2e
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
rm -rf "$out"
mkdir -p "$out/released" "$work"/{workload,dns,released}

go test -c -ldflags='-s -w' -o "$out/" ./e2e ./e2e/kind

GOOS=linux go build -ldflags='-s -w' -o "$work/workload/serve" ./hack/kind/workload
for name in relay fetch tar; do
  ln -s serve "$work/workload/$name"
done
GOOS=linux go -C hack/kind/dns build -ldflags='-s -w' -o "$work/dns/dns" .
for name in workload dns; do
  docker build --quiet --file hack/kind/Dockerfile --tag "fleetauth-e2e-$name:dev" "$work/$name"
done

git archive "$released" | tar -C "$work/released" -x
make -C "$work/released" image IMAGE=fleetauth:released VERSION=v0.0.0-released
go -C "$work/released" build -ldflags='-s -w' -o "$out/released/" ./cmd/kubectl-fleetauth
cp -R "$work/released/config/chart" "$out/released"

# The manifests name fleetauth:dev. The kubelet would try to pull an IMAGE whose tag is latest.
docker tag "$1" fleetauth:dev
docker save --output "$out/hub.tar" fleetauth:dev fleetauth:released fleetauth-e2e-{workload,dns}:dev
docker save --output "$out/member.tar" fleetauth:dev fleetauth-e2e-workload:dev
