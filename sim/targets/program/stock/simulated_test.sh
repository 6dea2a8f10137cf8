#!/bin/bash
# On the simulator, one of Debian's programs must pass, or lose a race that docs/stock-programs.md explains.
# Each seed is run twice at once, and must give one trace. SEEDS (2) is how many.
# Usage: simulated_test.sh VERBSTORM PROGRAM rxe|siw
set -euo pipefail
verbstorm=$1
program=$2
profile=$3
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

run_pair() {
  "$verbstorm" exec --backend sim --profile "$profile" --seed "$seed" --out "$scratch/$1" --json "$scratch/$1.json" -- \
    "$(dirname "$0")/pair.sh" "$program" "$profile" >"$scratch/$1.log" 2>&1 || true
}
result() { jq -r ".results[0] | $2" "$scratch/$1.json"; }
fail() {
  cat "$scratch/first.log"
  echo "$program on $profile, seed $seed: $1" >&2
  exit 1
}

passed=0
for seed in $(seq "${SEEDS:-2}"); do
  run_pair first &
  run_pair second
  wait
  [[ $(result first .trace_hash) == "$(result second .trace_hash)" ]] || fail "two traces"
  if [[ $(result first .verdict) == pass ]]; then
    grep -q "both ends succeeded" "$scratch/first.log" || fail "it did not get to its end"
    passed=$((passed + 1))
  elif [[ $program == rping ]]; then
    [[ $(result first '.findings[0].message') == "rdma_get_cm_event used channel"* ]] || fail "an error besides its race"
  elif [[ $program != *-R ]] || ! grep -qE 'REJECTED id#2 +<- status 8|rdma_connect id#2 +<- ECONNREFUSED' "$scratch/first.log"; then
    fail "it failed"
  fi
done
((passed > 0)) || fail "no seed passed"
echo "$program on $profile: $passed of $seed seeds passed, and the rest lost its known race"
