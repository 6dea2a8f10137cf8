version: 1
description: NVMe over RDMA, from the kernel's host to a RAM disk behind the kernel's target.
modules: [nvme_rdma, nvmet_rdma]
states: ["/sys/class/nvme/*/state"]
# The block layer's timeouts are not the modules' own, so they are shortened here.
setup: |
  modprobe nvme_core multipath=0 io_timeout=5 admin_timeout=5 shutdown_timeout=2
  modprobe -a nvmet configfs
  modprobe brd rd_nr=1 rd_size=16384
  mount -t configfs none /sys/kernel/config
  cd /sys/kernel/config/nvmet
  mkdir subsystems/test subsystems/test/namespaces/1 ports/1
  echo 1 >subsystems/test/attr_allow_any_host
  printf /dev/ram0 >subsystems/test/namespaces/1/device_path
  echo 1 >subsystems/test/namespaces/1/enable
  echo rdma >ports/1/addr_trtype
  echo ipv4 >ports/1/addr_adrfam
  echo 0.0.0.0 >ports/1/addr_traddr
  echo 4420 >ports/1/addr_trsvcid
start: cd /sys/kernel/config/nvmet && ln -s "$PWD/subsystems/test" ports/1/subsystems/test
stop: rm -f /sys/kernel/config/nvmet/ports/1/subsystems/test
connect: |
  address="traddr=$VERBSTORM_SERVER_ADDR,trsvcid=4420"
  echo "transport=rdma,$address,nqn=test,nr_io_queues=2,queue_size=16,reconnect_delay=2" >/dev/nvme-fabrics
io: exec verify-io /dev/nvme[0-9]*n1
reconnect: for controller in /sys/class/nvme/nvme*; do echo 1 >"$controller/reset_controller"; done
disconnect: for controller in /sys/class/nvme/nvme*; do echo 1 >"$controller/delete_controller"; done
is_up: read -r state <"$(echo /sys/class/nvme/nvme*)/state" && [ "$state" = live ] && [ -b /dev/nvme[0-9]*n1 ]
