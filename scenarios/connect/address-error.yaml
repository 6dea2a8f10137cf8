version: 1
name: address-error
description: >
  Address resolution can fail at the call, which keeps its errno, or as ADDR_ERROR, which is
  EHOSTUNREACH.
steps:
  - inject: {at: rdma_resolve_addr, side: client, fail: ENETUNREACH}
  - open: {error: ENETUNREACH}
  - inject: {at: ADDR_RESOLVED, side: client, nth: 2, become: ADDR_ERROR}
  - open: {error: EHOSTUNREACH}
  - open
  - io: 4
