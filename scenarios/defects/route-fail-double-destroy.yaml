version: 1
name: route-fail-double-destroy
description: >
  Route resolution cannot start for the second connection, while the first uses the same device.
faults:
  - {at: rdma_resolve_route, side: client, nth: 2, fail: ENETUNREACH}
steps:
  - open: {error: ENETUNREACH}
