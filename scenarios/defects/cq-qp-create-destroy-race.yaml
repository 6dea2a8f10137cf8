version: 1
name: cq-qp-create-destroy-race
description: >
  The connect times out while the CM thread is between taking the device and making the QP.
client: {connect_timeout: 2s}
faults:
  - {at: ibv_create_cq, side: client, delay: 3s}
steps:
  - open: {error: ETIMEDOUT}
