#!/bin/bash
# simulated_test.sh BUILD_FOLDER CASE...: tests what `verbstorm exec` can do only on the simulator.
set -euo pipefail

BACKEND=sim
source "$(dirname "$0")/test_helpers.sh"

replays_every_time() {
  local file
  file=$(saved)
  for _ in $(seq "$1"); do
    replays 1 "$file"
    grep -q "trace_hash: 0x$(jq -r '.results[0].trace_hash | ltrimstr("0x")' again.json)" "$file" || fail "another trace"
  done
}

# The real kernel is the judge.
test_like_linux() {
  for case in signals threads processes timers sockets; do
    ordinary $case >alone
    [[ -s alone ]] || fail "$case printed nothing"
    for seed in 1 2 3 4 5 6 7 8; do
      verbstorm exec --backend sim --seed $seed -- ordinary $case >simulated 2>log || fail "$case failed under seed $seed"
      diff alone simulated || fail "$case differs under seed $seed"
    done
  done
}

test_nothing_of_the_host() {
  chance() { verbstorm exec --backend sim --seed "$1" -- ordinary chance 2>log; }
  [[ $(chance 1) == "$(chance 1 </dev/zero)" ]] || fail "one seed gave two answers"
  [[ $(chance 1) != "$(chance 2)" ]] || fail "two seeds gave one answer"
  exits 0 -- ordinary outside
  says 'connect: ENETUNREACH'
  exits 0 -- sh -c "ibv_devices; ! kill -0 $$ && [ \"\$(ls /sys/class/net | xargs)\" = 'eth0 lo' ]"
  exits 0 -- sh -c 'ibv_devices; sleep 100'
  json '.results[0].seconds | . >= 100 and . < 101'
}

test_refusals() {
  exits 3 -- ordinary unknown-call
  says 'ordinary needs the system call io_uring_setup'
  exits 2 -- sh -c 'ibv_devices; static'
  says 'static: it is linked statically'
  exits 3 -- env -i ibv_devices
  says 'without LD_PRELOAD'
  exits 3 -- mckey -m 10.64.0.1
  says 'mckey needs multicast'
  exits 2 --host -- true
  exits 2 --profile mlx5 -- true
  exits 2 --sweep --seed 1 -- true
}

test_deadlock() {
  for timeout in 0 10s; do
    exits 1 --timeout $timeout -- ordinary deadlock
    finds hang
    says 'stands at .*ordinary.cpp:[0-9]+ .*deadlock'
  done
}

test_sanitizers() {
  for case in signals timers processes sockets; do exits 0 -- ordinary-address $case; done
  exits 0 -- ordinary-thread sockets
  exits 1 -- ordinary-thread data-race
  says 'ThreadSanitizer: data race'
}

test_connection() {
  exits 1 --fuzz --server 'connection server {addr}' -- connection client '{addr}'
  says 'connection.cpp:[0-9]+'
  says 'paused for [2-9][0-9][. ]'
  replays_every_time 3
  exits 0 --fuzz --only timing --runs 400 --jobs 2 --server 'connection-mended server {addr}' -- connection-mended client '{addr}'
  says '400 runs in'
}

test_divergence() {
  cp "$(command -v connection)" program
  exits 1 --fuzz --shrink-runs 0 --server './program server {addr}' -- ./program client '{addr}'
  cp "$(command -v connection-mended)" program
  replays 3 "$(saved)"
  says 'the replay diverged at scheduling point [0-9]+'
}

test_gdb() {
  exits 1 --fuzz --shrink-runs 0 --server 'connection server {addr}' -- connection client '{addr}'
  gdb -nx -batch -ex run --args verbstorm replay "$(saved)" --out again >log 2>&1
  says 'FAIL .*exited with code 01'
  printf '%s\n' 'break ibv_alloc_pd' continue 'delete 2' continue backtrace detach quit | replays 1 --gdb "$(saved)"
  says 'Breakpoint 2.*SIGTRAP.*connection.cpp:[0-9]+.*FAIL'
  # It passes the program's rdtsc, and stops at its crash.
  rm -r out
  exits 1 --sweep --only errors -- patient crash-if-refused
  printf '%s\n' continue detach quit | replays 1 --gdb "$(saved)"
  says 'crashing at [0-9]+ Catchpoint 1 .* in main '
}

test_rping_channel_race() {
  exits 1 --fuzz --only timing --server 'rping -s -a {addr} -C 1' -- rping -c -a '{addr}' -C 1
  says 'rdma_get_cm_event used channel#1'
  replays_every_time 100
}

test_rping_shared_id_race() {
  # Its other race would end the search first.
  printf '%s\n' use-after-destroy:rdma_get_cm_event exit-status >known
  exits 1 --fuzz --only timing --suppressions known --server 'rping -s -P -a {addr}' -- \
    sh -c 'rping -c -a {addr} -C 1 & rping -c -a {addr} -C 1; wait'
  json '[.results[].findings[0] | values][0].process == "rping[1]"'
  # The second request has taken the first one's place.
  story=$(dirname "$(saved)")/story.txt
  if ! grep -q 'CONNECT_REQUEST id#3' "$story" || grep -q 'rdma_create_qp id#2' "$story"; then fail "another bug"; fi
  replays_every_time 100
}

test_jobs_agree() {
  local search=(--fuzz --only timing --runs 60 --server 'ucmatose -b {addr}' -- ucmatose -s '{addr}')
  exits 0 --out one "${search[@]}"
  exits 0 --out two --jobs 2 "${search[@]}"
  [[ $(jq -e .trace_digest one/campaign.json) == "$(jq .trace_digest two/campaign.json)" ]] || fail "other runs"
}

is_alive() { [[ -e /proc/$1 && $(cut -d' ' -f3 "/proc/$1/stat" 2>/dev/null) == [RSDTt] ]]; }
family_of() {
  echo "$1"
  for child in $(pgrep -P "$1"); do family_of "$child"; done
}

test_nothing_outlives() {
  mkdir temporary
  for generation in 1 2; do
    rm -f ready
    TMPDIR=$PWD/temporary verbstorm exec --backend sim --timeout 0 -- \
      sh -c 'ibv_devices; (setsid sleep inf &); rping -s & (sleep inf & wait) & sleep 1; : >ready; while :; do :; done' >log 2>&1 &
    until [[ -e ready ]]; do
      kill -0 $! || fail "it has ended by itself"
      sleep 0.01
    done
    mapfile -t family < <(family_of $!)
    ((${#family[@]} == 7)) || fail "${#family[@]} processes"
    kill -KILL "${family[generation - 1]}" # verbstorm, and then its supervisor.
    wait $! || true
    for member in "${family[@]}"; do
      while is_alive "$member"; do sleep 0.01; done
    done
    [[ -z $(ls temporary) ]] || fail "its folder is left"
  done
}

# rdma-core's own tests: those that pass on rxe in the guest.
test_pyverbs() {
  cp -r /usr/share/doc/rdma-core/tests .
  gunzip tests/*.gz
  mapfile -t names < <(grep -v '^#' "$root/sim/targets/program/stock/pyverbs.txt")
  exits 0 -- /usr/bin/python3 tests/run_tests.py --dev rxe0 --gid 1 "${names[@]/#/tests.}"
  grep -qx OK log || fail "some were skipped"
  says "Ran ${#names[@]} tests"
}

for case in "${@:2}"; do "test_$case"; done
