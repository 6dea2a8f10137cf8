version: 1
name: withdrawn-dev-ref-removal
description: >
  One of two paths on a device keeps failing before its second connection has taken that device.
client: {paths: 2, devices: 1, max_reconnect_attempts: 0}
steps:
  - open
  - repeat:
      times: 3
      steps:
        - inject: {at: rdma_resolve_addr, side: client, path: 1, nth: 2, fail: ENETUNREACH}
        - reconnect: {path: 1, error: ENETUNREACH}
  - io: {count: 4}
  - close
