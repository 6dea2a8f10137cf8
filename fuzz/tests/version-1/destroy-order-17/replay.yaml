version: 1
name: destroy-order-17
description: "Run 17 of the campaign with seed 1: ibv_dealloc_pd on pd#3 failed with EBUSY: it is still used by mr#3 and mr#4"
seed: 2868221361
profile: siw
lenient: true
client: {paths: 2, devices: 1}
steps:
  - inject: {at: rdma_resolve_route, side: client, path: 1, fail: ENOMEM}
  - open
replay:
  build: 6a8b1ce4ac09-72a6d228954a
  defect: route-fail-double-destroy
  strategy: portfolio
  trace_hash: 0x7ecf4da8ec5b6837
  kind: destroy-order
  message: "ibv_dealloc_pd on pd#3 failed with EBUSY: it is still used by mr#3 and mr#4"
  choices: "1.16=6590 3.1=708 3.24=43038 3.37=1538 4.84=3257"
