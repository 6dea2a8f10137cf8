version: 1
name: during-connect
description: The device goes while the CM thread is in the middle of building a connection on it.
client: {connect_timeout: 5s}
faults:
  - {at: rdma_create_qp, side: client, delay: 1s}
steps:
  - parallel:
      - open: {error: any}
      - [sleep: 500ms, remove_device: {path: 0}]
  - converge
