#!/usr/bin/env bash
# Fails if `make generate` would change a file, or go.mod is not tidy.
set -euo pipefail
cd "$(dirname "$0")/.."

digest() { find api config docs -type f -exec cksum {} + | sort -k 3; }

before=$(digest)
make --no-print-directory generate
if ! diff <(echo "$before") <(digest); then
  echo "These generated files were out of date. They are regenerated now: commit them." >&2
  exit 1
fi
go mod tidy -diff
