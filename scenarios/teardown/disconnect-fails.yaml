version: 1
name: disconnect-fails
description: When rdma_disconnect fails, the teardown goes on, and the server still finds out.
steps:
  - open
  - inject: {at: rdma_disconnect, side: client, nth: 1.., fail: EINVAL}
  - close
  - expect: {side: server, state: disconnected, within: 30s}
