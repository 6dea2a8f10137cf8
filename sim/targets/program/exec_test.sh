#!/bin/bash
# exec_test.sh BUILD_FOLDER CASE...: tests `verbstorm exec` from inside the guest, or with BACKEND=sim anywhere.
# A --timeout also runs while a process starts, which takes seconds in a loaded guest.
set -euo pipefail

source "$(dirname "$0")/test_helpers.sh"
rxe=${VERBSTORM_RXE_ADDR:-10.64.0.1}

write_ping_script() {
  cat >rping.sh <<-EOF_SCRIPT
	rping -s -a $rxe -C 1 &
	until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
	rping -c -a $rxe -C 1
	client=\$?
	wait \$! && exit \$client
	EOF_SCRIPT
}

test_dlopen() {
  exits 0 -- by-dlopen
  says success
  exits 0 --fault at=ibv_create_cq,fail=ENOMEM -- by-dlopen
  fired 1
  exits 1 --fault at=ibv_poll_cq,fail=EIO -- by-dlopen
  finds double-destroy
  says 'by_dlopen.c:[0-9]+'
}

test_epoll() {
  exits 0 --fault at=ADDR_RESOLVED,delay=300ms -- by-epoll "$rxe"
  says ROUTE_RESOLVED
  json '.results[0] | .faults_fired == 1 and .backend == "'"${BACKEND:-rxe}"'" and .device == "rxe0"'
  exits 1 --timeout 0 --fault at=ROUTE_RESOLVED,become=ROUTE_ERROR -- by-epoll "$rxe"
  finds hang
  says '"thread 1" waits in rdma_destroy_id .* ROUTE_ERROR .* "thread 1" fetched'
  says 'by_epoll.c:[0-9]+'
}

test_sync_id() {
  exits 0 --fault at=ADDR_RESOLVED,become=ADDR_ERROR,status=EHOSTUNREACH -- by-sync-id "$rxe"
  says 'resolving again after: No route to host'
  json '.results[0] | .faults_fired == 1 and (.warnings | length) == 0'
  exits 1 --fault at=ESTABLISHED,nth=1..,become=REJECTED -- by-sync-id "$rxe"
  says 'connect: Connection refused'
  finds use-after-destroy
}

test_extended_api() {
  exits 0 --fault at=ibv_wr_complete,fail=ENOMEM -- by-extended-api "$rxe"
  says 'posting again success: payload'
  exits 1 --fault at=completion,become=RETRY_EXC_ERR -- by-extended-api "$rxe"
  says 'retry counter exceeded'
  finds destroy-order
}

test_crash() {
  exits 1 --fault at=ibv_create_cq,fail=ENOMEM -- sh -c 'careless; true'
  finds crash
  says 'careless\[1\] followed a null pointer .*careless.c:[0-9]+'
}

test_asan() {
  exits 1 --fault at=ibv_reg_mr,fail=ENOMEM -- careless-asan
  finds memory-error
  says 'heap-use-after-free'
}

# The script has long ended when the sanitizer gets its report through the pipe, which has room for one line.
test_slow_asan_report() {
  exits 1 --fault at=ibv_reg_mr,fail=ENOMEM -- \
    sh -c '{ head -c 65436 /dev/zero; exec careless-asan; } 2>&1 | { sleep 12; cat >/dev/null; } & sleep 5'
  finds memory-error
}

test_fork() {
  exits 1 -- careless fork
  finds used-after-fork
}

test_refusals() {
  exits 2 -- static
  says 'linked statically'
  exits 3 -- sh -c static
  says 'no intercepted call'
  json '.results[0].verdict == "error"'
  exits 3 -- sh -c 'careless && env -u LD_PRELOAD careless linger'
  says 'careless has an RDMA device open but cannot be intercepted'
  exits 1 --fault at=rdma_connect,fail=ENOMEM -- careless
  finds unfired-fault
}

test_scripts() {
  local script="by-dlopen && by-dlopen second && echo both worked"
  exits 0 --fault 'at=ibv_alloc_pd,process=by-dlopen[2],fail=ENOMEM' -- sh -c "$script"
  says 'success pd != NULL'
  echo 'faults: [{at: ibv_alloc_pd, process: by-dlopen second, fail: ENOMEM}]' >faults.yaml
  exits 0 --faults faults.yaml -- sh -c "$script"
  says 'success pd != NULL'
  exits 1 -- sh -c 'by-dlopen; exit 5'
  finds exit-status
  # shellcheck disable=SC2016
  exits 0 -- sh -c 'careless linger & echo $! >pid; by-dlopen'
  ! kill -0 "$(cat pid)" 2>/dev/null || fail "a process was left running"
}

test_hang() {
  exits 1 --timeout 10s --fault at=ADDR_RESOLVED,drop=true -- by-epoll "$rxe"
  finds hang
  says 'by_epoll.c:[0-9]+'
}

test_handled_refusals() {
  for address in "$rxe" "$VERBSTORM_SIW_ADDR"; do
    exits 0 -- exacting fill "$address"
    warns queue-overrun
    exits 0 -- exacting capacity "$address"
    finds_nothing
  done
  exits 0 -- exacting busy "$rxe"
  warns destroy-order
  exits 1 -- exacting overrun "$VERBSTORM_SIW_ADDR"
  finds queue-overrun
  exits 1 -- exacting ignore-busy "$rxe"
  finds ignored-ebusy
  finds destroy-order
}

test_possible_faults() {
  exits 0 --sweep --only errors -- exacting nonblocking "$rxe"
  exits 0 --fault at=rdma_create_id,fail=ENOMEM -- exacting wake "$rxe"
  says 'rdma_create_id.*Cannot allocate memory'
  exits 0 --fault at=ADDR_RESOLVED,delay=10ms -- exacting wake "$rxe"
  exits 0 --fault at=send_completion,delay=200ms -- exacting one-event "$rxe"
  exits 1 --fault at=ibv_get_cq_event,fail=EINTR -- exacting one-event "$rxe"
  json '[.results[].findings[].kind] == ["unfired-fault"]'
  says SA_RESTART
  exits 0 --fault at=rdma_disconnect,fail=EINVAL -- exacting drain "$rxe"
  exits 0 --fault at=ibv_post_recv,raise=DISCONNECTED -- exacting unflushed "$rxe"
  exits 0 --fault at=ESTABLISHED,become=UNREACHABLE -- exacting unflushed "$rxe"
}

test_library_objects() {
  for mode in send-cq unseen-mr rsocket; do
    exits 0 -- exacting $mode "$rxe"
    finds_nothing
  done
  exits 0 --fault at=ibv_reg_mr,fail=ENOMEM -- exacting rsocket "$rxe"
  says 'rconnect.*Cannot allocate memory'
  exits 0 --fault at=ADDR_RESOLVED,become=ADDR_ERROR -- exacting sync "$rxe"
  says 'rdma_resolve_addr.*timed out'
  finds_nothing
}

test_symbolic_rdmacm() {
  LD_LIBRARY_PATH=$("$root/ci/symbolic-rdmacm")
  export LD_LIBRARY_PATH
  ldd "$(command -v exacting)" >log
  says symbolic-rdmacm
  test_library_objects
  test_sync_id
}

test_piped_lists() {
  echo at=ibv_alloc_pd,fail=ENOMEM | exits 0 --faults /dev/stdin -- ending
  fired 1
  exits 1 --faults <(echo at=ibv_alloc_pd,nth=9,fail=ENOMEM) --suppressions <(echo leak) -- sh -c $'ending\ntrue\n'
  local rerun
  rerun=$(sed -n 's/^ *rerun: //p' log)
  sh -c "$rerun" >log 2>&1 && fail "the rerun passed"
  says 'never fired: at=ibv_alloc_pd,nth=9'
  says ':1 suppressed 1 finding'
}

test_as_alone() {
  ending describe </dev/null >alone
  exits 0 -- sh -c 'ending describe </dev/null >watched'
  diff alone watched || fail "the process is not as it is alone"
  exits 0 -- ending pthread-exit
  exits 0 --fault at=ibv_alloc_pd,delay=1ms -- ending pthread-exit
  exits 1 --timeout 10s -- ending hang
  json '.results[0].findings[0].stacks[0] | .title == "\"helper\" stands at" and any(.frames[]; .function == "work")'
}

test_deaths() {
  exits 1 -- sh -c 'ending sigpipe; true'
  says 'ending\[1\] got SIGPIPE .*ending.c:[0-9]+'
  exits 1 -- sh -c 'ending alarm; true'
  says 'ending\[1\] was killed by SIGALRM'
  exits 1 -- bash -c '(ending sigkill &) | cat'
  says 'ending\[1\] was killed by SIGKILL'
  exits 1 -- ending system 'exec ending sigkill'
  says 'ending\[2\] was killed by SIGKILL'
  for stop in 'kill $!' 'kill -9 $!' 'env kill -HUP $!' 'killall ending'; do
    exits 0 -- sh -c "rm -f ready; ending wait & until [ -e ready ]; do sleep 0.1; done; $stop; wait; true"
  done
}

test_lost_journal() {
  exits 3 -- ending close
  says 'journal of ending\[1\] could not be written: the program closed'
  exits 3 -- ending reuse
  [ ! -s own-file ] || fail "the journal went into the program's file"
  exits 3 -- sh -c 'ending file-limit; true'
  mkdir small
  # shellcheck disable=SC2016 # The inner shell expands it.
  unshare --mount sh -c 'mount -t tmpfs -o size=64k none small &&
    TMPDIR=$PWD/small exec verbstorm exec -- sh -c "ending; cat /dev/zero >small/filler; ending; true"' >log 2>&1 &&
    fail "it passed on a full disk"
  says 'No space left'
  says 'ERROR'
}

test_endless_retries() {
  exits 0 -- keep-alive "$rxe" 6
  exits 1 --timeout 10s -- keep-alive "$rxe" 7
  says 'retry_count = 7, with which rxe retries for ever'
}

test_slow_disconnect() {
  exits 0 --timeout 20s --fault 'at=ibv_reg_mr,process=slow-goodbye client,fail=ENOMEM' -- sh -c "
    (until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done; slow-goodbye client $rxe) &
    exec slow-goodbye server $rxe"
  says disconnected
  warns left-waiting
}

test_left_waiting() {
  write_ping_script
  exits 0 --timeout 12s --fault 'at=rdma_resolve_route,process=rping -c,fail=ENETUNREACH' -- sh rping.sh
  json '[.results[0].warnings[].kind] | index("left-waiting")'
}

test_suppressions() {
  printf '# Known.\ndouble-destroy:by_dlopen.c\nleak:nothing*here\n' >known
  exits 0 --suppressions known --fault at=ibv_poll_cq,fail=EIO -- by-dlopen
  says 'known:2 suppressed 1 finding.*known:3 matched nothing'
}

test_sweep() {
  exits 1 --sweep --only errors -- by-dlopen
  json '[.results[] | [.faults_fired, .verdict]] == [[0, "pass"], [1, "pass"], [1, "pass"], [1, "pass"], [1, "pass"], [1, "fail"]]'
  says "--fault 'at=ibv_poll_cq,process=by-dlopen\[1\],fail=EIO' -- by-dlopen"
  json '.results[-1].reproduced'
  verbstorm replay "$(jq -r '.findings[0].replay' out/campaign.json)" >log 2>&1 && fail "the replay passed"
  says 'FAIL .* double destroy'
}

# The script stops the campaign in the run after the one that fails.
test_interrupted_sweep() {
  cat >twice.sh <<-'EOF_SCRIPT'
	if [ -e out/*/replay.yaml ]; then kill -TERM "$(cat campaign)"; sleep 60; fi
	by-dlopen && by-dlopen
	EOF_SCRIPT
  verbstorm exec --sweep --only errors --json result.json --junit result.xml -- sh twice.sh >log 2>&1 &
  echo $! >campaign
  wait $! && fail "it passed"
  finds double-destroy
  json '.results[-1].reason | test("interrupted")'
  grep -q '<failure' result.xml && grep -q 'double destroy' out/report.html
}

test_server() {
  # shellcheck disable=SC2016 # exec fills them in.
  exits 0 --server 'ucmatose -b $VERBSTORM_RXE_ADDR' -- ucmatose -s '{addr}'
  # One that listens on TCP, and one that has to be stopped.
  exits 0 --server 'ibv_rc_pingpong -d rxe0 -g 1 -n 2' -- ibv_rc_pingpong -d rxe0 -g 1 -n 2 '{addr}'
  exits 0 --server "trap 'echo stopped; exit 9' TERM; rping -s -P -a {addr} & wait" -- ibv_devices
  says stopped

  exits 1 --server 'rping -s -a {addr}' -- false
  says 'the client exited with status 1'
  exits 1 --server 'ucmatose -b {addr}; exit 4' -- ucmatose -s '{addr}'
  says 'the server exited with status 4'
  exits 3 --server ibv_devices -- true
  says 'the server never listened'
  exits 0 --fault at=rdma_listen,fail=EADDRINUSE --server 'ucmatose -b {addr}' -- false
  exits 2 --server no-such-server -- true
  says 'cannot run no-such-server'
}

# On real devices a fuzz can only hold and delay threads, so it cannot be counted on to find a given race.
test_timing_fuzz() {
  exits 0 --fuzz --only timing --runs 3 --server 'connection-mended server {addr}' -- connection-mended client '{addr}'
  says 'not fully deterministic'
  says '3 runs in .* [1-9][0-9]* faults fired'
}

for case in "${@:2}"; do "test_$case"; done
