version: 1
name: kernel-client-route-error
description: Faults in the kernel's client. Its second connection gets no route, and later a write fails under load.
server: {implementation: kernel, queue_depth: 16}
client: {implementation: kernel, paths: 2, policy: round-robin}
faults:
  - {at: rdma_resolve_route, side: client, nth: 2, fail: ENETUNREACH}
steps:
  - open: {error: ENETUNREACH}
  - open
  - inject: {at: ibv_post_send, side: client, path: 0, nth: 10, raise: QP_ERROR}
  - io: {count: 100, size: 4KiB, depth: 4}
  - expect: {path: 1, state: connected, writes: 1..}
  - close
