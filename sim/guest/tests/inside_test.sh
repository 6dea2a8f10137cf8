#!/bin/bash
# inside_test.sh VERBSTORM CASE [ARGUMENT]: what a command finds in the guest.
set -euxo pipefail
verbstorm=$1

status_of() {
  "$@" >&2 && echo 0 || echo $?
}

case_rping() {
  local variable=VERBSTORM_${1^^}_ADDR
  rping -s -a "${!variable}" -C 3 2>/tmp/server.log &
  until rdma resource show cm_id link "${1}0" | grep -q LISTEN; do sleep 0.1; done
  [[ $(rping -c -a "${!variable}" -C 3 -Vv | grep -c '^ping data') == 3 ]]
  # As it ends, rping's event thread can find its channel closed. That race is rping's own.
  wait $! || grep '^rdma_get_cm_event: ' /tmp/server.log
}

case_machine() {
  [[ $(grep -c ^processor /proc/cpuinfo) == 2 && $(ulimit -l) == unlimited ]]
  modprobe -a rnbd_client rnbd_server loop
  test -d /sys/class/rnbd-client/ctl
  modprobe -r rnbd_client rnbd_server
  # The kernel asks for ext4 by itself.
  truncate -s 8M /tmp/disk
  mkfs.ext4 -q /tmp/disk
  mkdir /tmp/mounted
  mount -o loop /tmp/disk /tmp/mounted
  umount /tmp/mounted
}

case_device() {
  "$verbstorm" device add mine --backend siw --link spare0-peer
  "$verbstorm" device list >/tmp/list
  grep -Eq '^mine +siw +spare0-peer +active$' /tmp/list
  grep -Eq '^rxe0 +rxe +rxe0-link +active$' /tmp/list
  [[ $(status_of "$verbstorm" device add mine --link rxe0-peer) == 2 ]]
  [[ $(status_of "$verbstorm" device add other --link rxe0-link) == 2 ]]
  [[ $(status_of "$verbstorm" device add other --link no-such-link) == 2 ]]
  "$verbstorm" device remove mine
  test ! -e /sys/class/infiniband/mine
  [[ $(status_of "$verbstorm" device remove mine) == 2 ]]
}

"case_$2" "${@:3}"
