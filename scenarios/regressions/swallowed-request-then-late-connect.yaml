version: 1
name: swallowed-request-then-late-connect
description: >
  On rxe, a QP that fails before it has a receive tells nobody, and swallows a request. Waiting for that uses up
  the time for recovery, so a reconnect that the scheduler then makes time out must be given time of its own.
lenient: true
skip:
  rxe: only the simulator's pauses make the reconnect time out
  siw: as on rxe
client: {connect_timeout: 1s}
steps:
  - inject: {at: rdma_accept, side: server, nth: 2, raise: QP_ERROR}
  - open
  - converge
