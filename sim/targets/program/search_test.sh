#!/bin/bash
# search_test.sh BUILD_FOLDER CASE...: tests the faults from outside a program, and the options of a search. From
# inside the guest, or with BACKEND=sim anywhere.
set -euo pipefail

source "$(dirname "$0")/test_helpers.sh"
pair=(--server 'patient server {addr}' -- patient client '{addr}')
sending='at=ibv_post_send,process=patient client,nth=2'

test_link() {
  exits 0 "${pair[@]}"
  says '3 replies'
  exits 0 --fault "$sending,network=down" "${pair[@]}"
  fired 1
  says 'retry counter exceeded'
  exits 0 --fault "$sending,network=loss" "${pair[@]}"
  says 'retry counter exceeded'
  # The transport's own retries outlast this one.
  exits 0 --must-recover --fault "$sending,network=loss,for=20ms" "${pair[@]}"
  says '3 replies'
}

test_route() {
  exits 0 --fault 'process=patient client,network=no_route' "${pair[@]}"
  says 'giving up'
  exits 0 --must-recover --fault 'at=rdma_resolve_addr,network=no_route,for=6s' "${pair[@]}"
  says 'trying again.* 3 replies'
}

test_flapping() {
  exits 0 --must-recover --fault "$sending,network=down,for=5ms,times=3" "${pair[@]}"
  says '3 replies'
}

test_crash() {
  exits 0 --fault "$sending,crash=true" "${pair[@]}"
  fired 1
  says 'the client has left'
  # The server has nothing to send, so nothing tells it.
  exits 0 --timeout 25s --fault 'at=ibv_post_send,process=patient server,nth=2,crash=silent' "${pair[@]}"
  says 'no reply'
  ! grep -q 'the server has left' log || fail "the client heard of a silent death"
}

test_must_recover() {
  local fault='at=ibv_alloc_pd,process=patient client,fail=ENOMEM'
  exits 0 --fault "$fault" "${pair[@]}"
  exits 1 --must-recover --fault "$fault" "${pair[@]}"
  says 'the client exited with status 1, though it must recover'
  exits 0 --must-recover --fault at=ADDR_RESOLVED,become=ADDR_ERROR "${pair[@]}"
  says 'trying again.* 3 replies'
}

test_sleeping_hang() {
  exits 1 --timeout 10s --server 'patient deaf-server {addr}' -- patient endless-client '{addr}'
  json '.results[0].findings[0] | .kind == "hang" and .process == "patient[1]"'
  says 'sleeps in poll on channel#1, comp_channel#1, but'
  says 'armed'
}

test_polling_through_a_hold() {
  exits 0 --sweep --only timing --server 'patient server {addr}' -- patient spinning-client '{addr}'
  json '[.results[] | select(.scenario | test("receive_completion.*delay=100s")) | .verdict] | unique == ["pass"]'
  json '[.results[].warnings[].kind] | index("left-waiting") == null'
}

test_start_is_not_paused() {
  exits 0 --fuzz --only timing --runs 200 "${pair[@]}"
}

test_sweep_sorts() {
  exits 0 --sweep --only crashes "${pair[@]}"
  json '[.results[1:][].scenario | test("crash=")] | length > 1 and all'
  json '[.results[1:][].faults_fired] | add > 1'
}

test_aim() {
  local search=(--sweep --only events -- removal_on_listener bug 10.64.0.1)
  exits 1 --process 'removal_on_listener[1]' "${search[@]}"
  finds crash
  exits 0 --process 'removal_on_listener[2]' "${search[@]}"
  json '[.results[1:][].scenario | contains("process=removal_on_listener[2]")] | length > 20 and all'
  exits 3 --process nobody "${search[@]}"
  says 'no process is "nobody"; the processes were removal_on_listener\[1\]'
  exits 2 --sweep --only weather -- true
  says 'not one of errors, events'
}

test_saved_suppressions() {
  local search=(--sweep --only errors --)
  printf '# Ours.\nleak:nowhere' >known
  exits 1 --save-suppressions known "${search[@]}" by-dlopen
  says 'added 1 line to known'
  [[ $(head -2 known) == $'# Ours.\nleak:nowhere' ]] || fail "the old lines have changed"
  exits 0 --suppressions known "${search[@]}" by-dlopen
  says 'known:3 suppressed'
  exits 0 --save-suppressions known "${search[@]}" by-dlopen
  says 'added 0 lines'
  exits 1 --suppressions known --fault at=ibv_create_cq,fail=ENOMEM -- careless
}

test_error_path_leak() {
  exits 1 --sweep --only errors --process 'half_open_leak[1]' -- half_open_leak bug 10.64.0.1
  json '[.results[].findings[].kind] | unique == ["leak"]'
  says 'the clean run leaves nothing from that place'
  replays 1 "$(saved)"
  says 'left on an error path'
  exits 0 --sweep --only errors -- half_open_leak mended 10.64.0.1
}

# A fault or an option that is new to the file's format has to come back from it.
test_replay_keeps_options() {
  exits 1 --sweep --only errors --must-recover --process 'patient client' "${pair[@]}"
  replays 1 "$(saved)"
  says 'must recover'
}

# The event ends the wait of rdma_connect, and the program goes on without fetching ESTABLISHED.
test_news_during_connect() {
  exits 0 --fault at=ESTABLISHED,process=rdma_client,become=ADDR_CHANGE --server 'rdma_server -s {addr}' -- rdma_client -s '{addr}'
  says 'rdma_client: end 0'
}

test_own_crash_handler() {
  exits 1 -- patient crash-with-handler
  says 'followed a null pointer .*patient.c:[0-9]+'
  json '.results[0].findings | length == 1 and (.[0].stacks[0].frames | map(.function | select(. != ""))[0] == "main")'
}

test_unit_tests() {
  exits 1 --gtest --sweep --only errors -- unit-tests
  json '[.results[] | select(.verdict == "fail") | .scenario | split(" ")[0]] | unique == ["Device.Careless"]'
  json '[.results[] | select(.scenario | startswith("Device.Careful ")) | .faults_fired] | add >= 3'
  json '[.results[] | select(.scenario == "Sums.NeedNoDevice") | .verdict] == ["skip"]'
  replays 1 "$(saved)"
  exits 0 --gtest --fuzz --runs 10 -- unit-tests --gtest_filter='*Careful'
  exits 2 --gtest --sweep -- true
  says 'lists no tests'
}

for case in "${@:2}"; do "test_$case"; done
