version: 1
description: RNBD over two RTRS paths, from the kernel's client to a RAM disk behind the kernel's server.
modules:
  - rtrs_core
  - rtrs_client
  - rtrs_server sess_queue_depth=8
  - rnbd_client
  - rnbd_server dev_search_path=/dev
paths: 2
states: ["/sys/class/rtrs-client/*/paths/*/state"]
heals_itself: true
setup: modprobe brd rd_nr=1 rd_size=16384
connect: |
  paths="path=ip:$VERBSTORM_SERVER_ADDR path=ip:$VERBSTORM_SERVER_ADDR_1"
  echo "sessname=test $paths device_path=ram0" >/sys/class/rnbd-client/ctl/map_device
io: exec verify-io /dev/rnbd[0-9]*
# Both paths go first, so that the device has to be opened again.
reconnect: |
  cd /sys/class/rtrs-client/test/paths
  for path in *; do echo 1 >"$path/disconnect"; done
  status=0
  for path in *; do echo 1 >"$path/reconnect" || status=1; done
  exit $status
disconnect: for disk in /sys/block/rnbd*; do echo normal >"$disk/rnbd/unmap_device"; done
# RNBD tries only once to open the device again. If a fault has struck that, its administrator has to ask.
is_up: |
  for file in /sys/class/rtrs-client/test/paths/*/state; do
    read -r state <"$file"
    [ "$state" = connected ]
  done
  cd /sys/block/rnbd*/rnbd
  read -r state <state
  [ "$state" = open ] || { [ "$VERBSTORM_STEP" = recover ] && echo 1 >remap_device; }
