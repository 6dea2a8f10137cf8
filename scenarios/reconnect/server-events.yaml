version: 1
name: server-events
description: >
  DISCONNECTED, ADDR_CHANGE and TIMEWAIT_EXIT on a live server path each close it with ECONNRESET.
  The client comes back.
steps:
  - open
  - inject: {at: receive_completion, side: server, raise: DISCONNECTED}
  - io: {errors: allowed}
  - expect: {state: connected, reconnects: 1, within: 30s}
  - expect: {side: server, last_error: ECONNRESET}
  - inject: {at: receive_completion, side: server, raise: ADDR_CHANGE}
  - io: {errors: allowed}
  - expect: {state: connected, reconnects: 2, within: 30s}
  - expect: {side: server, last_error: ECONNRESET}
  - inject: {at: receive_completion, side: server, raise: TIMEWAIT_EXIT}
  - io: {errors: allowed}
  - expect: {state: connected, reconnects: 3, within: 30s}
  - expect: {side: server, last_error: ECONNRESET}
  - io: 4
