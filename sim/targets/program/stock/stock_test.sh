#!/bin/bash
# One of Debian's programs must work under `verbstorm exec` as it does alone, with no error, and with no
# warning but the true ones that docs/stock-programs.md explains.
# Usage: stock_test.sh VERBSTORM PROGRAM rxe|siw
set -euo pipefail
verbstorm=$1
program=$2
backend=$3
pair=$(dirname "$0")/pair.sh
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

fail() {
  echo "$program on $backend: $1" >&2
  exit 1
}

declare -A true_warnings=(
  [rping]="dangling-qp destroy-order channel-has-reader"
  [ucx_perftest]="mr-has-work"
  ["ib_write_bw-R"]="dangling-qp leak"
  ["ib_send_lat-R"]="dangling-qp leak"
)

run_pair() {
  status=0
  "$verbstorm" exec --timeout 200s --out "$scratch/out" --json "$scratch/result.json" "$@" -- \
    "$pair" "$program" "$backend" >"$scratch/output" 2>&1 || status=$?
  cat "$scratch/output"
}
result() { jq -r ".results[0] | $1" "$scratch/result.json"; }

run_pair

# perftest's client makes its second connection without waiting for the server's second listen, and is usually
# 10 ms behind it. A run in which it was ahead says nothing about exec, so the two are then put in order.
if [[ $program == *-R ]] && grep -qE 'REJECTED id#2 +<- status 8|rdma_connect id#2 +<- ECONNREFUSED' "$scratch/output"; then
  run_pair --fault at=rdma_connect,nth=2,delay=3s
fi

# rping has a real race, which a run with no faults loses now and then.
if [[ $program == rping && $status == 1 && $(result '.findings[].message') == *"rdma_get_cm_event used channel"* ]]; then
  # Its event thread then exits with an error, unless the main thread is quicker.
  [[ $(result 'all(.findings[]; .kind == "exit-status" or (.message | startswith("rdma_get_cm_event used")))') == true ]] ||
    fail "an error besides its race"
  [[ $(grep -c '^ping data' "$scratch/output") == 5 ]] || fail "its pings did not all arrive"
elif [[ $status != 0 ]] || ! grep -q "both ends succeeded" "$scratch/output"; then
  "$pair" "$program" "$backend" || fail "it fails without verbstorm too"
  fail "it works alone, and under exec the status is $status"
fi

[[ $(result .device) == *"${backend}0"* ]] || fail "it did not use ${backend}0"
for kind in $(result '.warnings[].kind'); do
  [[ " ${true_warnings[$program]:-} " == *" $kind "* ]] || fail "an unexplained warning: $kind"
done
