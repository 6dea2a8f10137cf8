#!/bin/bash
# imports_test.sh PROGRAM LIBRARY: every rdma-core function that LIBRARY imports is one that PROGRAM exports.
# One that is not would go round the pipeline without a word.
set -euo pipefail

symbols() { nm --dynamic "$1" "$2" | sed -nE 's/.* (_?(ibv|rdma)_[a-z0-9_]+).*/\1/p' | sort -u; }

imports=$(symbols --undefined-only "$2")
grep -q '^rdma_connect$' <<<"$imports"
# These only look at their argument.
missed=$(comm -23 <(echo "$imports") <(symbols --defined-only "$1") | grep -vE '_str$|^rdma_get_(src|dst)_port$' || true)
if [[ -n $missed ]]; then
  echo "not intercepted: $missed"
  exit 1
fi
