#!/bin/bash
# exports_test.sh PROGRAM LIBRARY...: each public function of the libraries is either hooked by PROGRAM or listed
# in unhooked.txt, and none is both.
set -euo pipefail

functions() {
  nm --dynamic --defined-only "$@" | awk '$2 ~ /^[TWi]$/ && $3 !~ /PRIVATE/ { sub(/@.*/, "", $3); print $3 }' | sort -u
}

hooked=$(functions "$1")
exported=$(functions "${@:2}")
harmless=$(sed 's/#.*//' "$(dirname "$0")/unhooked.txt" | xargs -n 1 | sort -u)
grep -qx rdma_connect <<<"$exported"

unknown=$(comm -23 <(echo "$exported") <(sort -u <<<"$hooked"$'\n'"$harmless"))
both=$(comm -12 <(echo "$hooked") <(echo "$harmless"))
[[ -z $unknown ]] || echo "neither hooked nor in unhooked.txt: $unknown"
[[ -z $both ]] || echo "hooked, and yet in unhooked.txt: $both"
[[ -z $unknown$both ]]
