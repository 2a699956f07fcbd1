#!/usr/bin/env bash
# Builds the fixarch that this Action was fetched with, so that pinning the
# Action pins the program. Any Go from 1.21 fetches the version that go.mod names.
set -euo pipefail

command -v go >/dev/null || { echo "fixarch: the runner has no Go: add actions/setup-go before this step, or give the input 'binary'" >&2; exit 3; }
cd "$GITHUB_ACTION_PATH/../.."
# A runner unpacks an Action without its git history, into a folder named after the ref.
version=
[[ -e .git ]] || version=$(basename "$PWD" | tr -c 'A-Za-z0-9._+\n-' _)
GOTOOLCHAIN=auto CGO_ENABLED=0 go build -trimpath -o "$RUNNER_TEMP/fixarch" \
  -ldflags "-X github.com/fixarch/fixarch/cmd/fixarch/internal/cli.linkedVersion=$version" ./cmd/fixarch
