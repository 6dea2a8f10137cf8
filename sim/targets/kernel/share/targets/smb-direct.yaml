version: 1
description: SMB Direct, from the kernel's cifs to a file in memory behind ksmbd. It needs the package ksmbd-tools.
modules: [cifs, ksmbd]
# The kernel's threads see the guest's /dev, and none of its other folders.
setup: |
  mkdir -p /dev/smb-share /run/smb/mount
  printf '[global]\ninterfaces = lo\nbind interfaces only = yes\n' >/run/smb/conf
  printf '[test]\npath = /dev/smb-share\nread only = no\nforce user = root\n' >>/run/smb/conf
  echo 'mounted() { while read -r _ _ type _; do [ "$type" != cifs ] || return 0; done </proc/self/mounts; false; }' >/run/smb/sh
  ksmbd.adduser -c /run/smb/conf -i /run/smb/users -a root -p test
# With its usual 255 credits, cifs fills its queues to the brim, and now and then hangs when it drains them.
start: |
  echo 100 >/proc/fs/cifs/smbd_receive_credit_max
  ksmbd.mountd -n -c /run/smb/conf -u /run/smb/users >/run/smb/log 2>&1 &
  echo $! >/run/smb/daemon
  tries=0
  until read -r _ state _ </sys/class/ksmbd-control/stats && [ "$state" = running ]; do
    [ $((tries += 1)) -lt 300 ]
    sleep 0.01
  done
stop: |
  echo hard >/sys/class/ksmbd-control/kill_server || true
  kill -s KILL -- "-$(cat /run/smb/daemon)" || true
  rm -f /tmp/ksmbd.lock /run/ksmbd.lock
connect: &connect |
  options=rdma,vers=3.1.1,username=root,password=test,cache=none,soft,echo_interval=5
  . /run/smb/sh
  ! mounted || umount -i /run/smb/mount
  exec mount -i -t cifs "//$VERBSTORM_SERVER_ADDR/test" /run/smb/mount -o "ip=$VERBSTORM_SERVER_ADDR,$options"
io: . /run/smb/sh; mounted && exec verify-io /run/smb/mount/data
reconnect: *connect
disconnect: . /run/smb/sh; ! mounted || exec umount -i /run/smb/mount
is_up: . /run/smb/sh; mounted
