version: 1
name: removal-event
description: >
  DEVICE_REMOVAL in the middle of a connect is ENODEV, on whichever side gets it. The server's
  completions are held meanwhile, since a flush that got there first would be ECONNRESET.
steps:
  - inject: {at: rdma_accept, side: server, nth: 2, delay_after: 1s}
  - inject: {at: ibv_get_cq_event, side: server, delay: 3s}
  - inject: {at: ESTABLISHED, side: server, nth: 2, become: DEVICE_REMOVAL}
  - open: {error: ECONNRESET}
  - expect: {side: server, state: disconnected, last_error: ENODEV, within: 10s}
  - inject: {at: ADDR_RESOLVED, side: client, become: DEVICE_REMOVAL}
  - open: {error: ENODEV}
  - converge
