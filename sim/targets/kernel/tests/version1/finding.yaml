version: 1
name: crash-7
description: A finding with every key.
steps: connect, reconnect
faults:
  - at=ib_cq_pool_get,in=create_cq,step=reconnect,hold=timeout
time_scale: 5
kernel: linux
patches: [one.patch]
module_files: [two.ko]
kernel_target:
  version: 1
  name: mine
  description: A target with every key.
  modules: [my-core, my_client depth=8]
  backend: siw
  paths: 2
  states: ["/sys/class/mine/*/state"]
  heals_itself: true
  setup: a
  start: b
  stop: c
  connect: |
    d
    e
  io: f
  reconnect: g
  disconnect: h
  is_up: i
replay:
  devices: siw
  defect: some-defect
  kind: crash
