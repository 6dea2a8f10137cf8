version: 1
description: SMB Direct, from the kernel's cifs to a file in memory behind ksmbd. It needs the package ksmbd-tools.
modules: [cifs, ksmbd]
# The kernel's threads see the guest's /dev, and none of its other folders.
setup: |
  mkdir -p /dev/smb-share /run/smb/mount
  printf '[global]\ninterfaces = lo\nbind interfaces only = yes\n' >/run/smb/conf
  printf '[test]\npath = /dev/smb-share\nread only = no\nforce user = root\n' >>/run/smb/conf
  ksmbd.adduser -c /run/smb/conf -i /run/smb/users -a root -p test
start: |
  ksmbd.mountd -n -c /run/smb/conf -u /run/smb/users >/run/smb/log 2>&1 &
  echo $! >/run/smb/daemon
  for _ in $(seq 200); do rdma resource show cm_id | grep -q 'LISTEN.*ksmbd' && exit; sleep 0.02; done
  exit 1
stop: |
  echo hard >/sys/class/ksmbd-control/kill_server || true
  kill -s KILL -- "-$(cat /run/smb/daemon)" || true
  rm -f /tmp/ksmbd.lock /run/ksmbd.lock /dev/smb-share/data
connect: &connect |
  options=rdma,vers=3.1.1,username=root,password=test,cache=none,soft,echo_interval=5
  ! grep -q ' cifs ' /proc/self/mounts || umount -i /run/smb/mount
  exec mount -i -t cifs "//$VERBSTORM_SERVER_ADDR/test" /run/smb/mount -o "ip=$VERBSTORM_SERVER_ADDR,$options"
io: grep -q ' cifs ' /proc/self/mounts && exec verify-io /run/smb/mount/data
reconnect: *connect
disconnect: "! grep -q ' cifs ' /proc/self/mounts || exec umount -i /run/smb/mount"
is_up: grep -q ' cifs ' /proc/self/mounts
