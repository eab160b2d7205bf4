#!/usr/bin/env bash
# Builds the image that the kind suite runs in the member.
#
# Usage: hack/kind/workload/build.sh IMAGE
set -euo pipefail
umask 022
cd "$(dirname "$0")"

context=$(mktemp -d)
trap 'rm -rf "$context"' EXIT
cp Dockerfile "$context"
CGO_ENABLED=0 GOOS=linux go build -ldflags='-s -w' -o "$context/bin/serve" .
for name in relay tar; do
  ln -s serve "$context/bin/$name"
done
docker build --tag "$1" "$context"
