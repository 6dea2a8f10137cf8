version: 1
name: client-events
description: >
  DISCONNECTED, ADDR_CHANGE and TIMEWAIT_EXIT on a live client path each mean ECONNRESET and a
  reconnect.
steps:
  - open
  - inject: {at: ibv_post_send, side: client, raise: DISCONNECTED}
  - io: {errors: allowed}
  - expect: {state: connected, reconnects: 1, last_error: ECONNRESET, within: 30s}
  - inject: {at: ibv_post_send, side: client, raise: ADDR_CHANGE}
  - io: {errors: allowed}
  - expect: {state: connected, reconnects: 2, last_error: ECONNRESET, within: 30s}
  - inject: {at: ibv_post_send, side: client, raise: TIMEWAIT_EXIT}
  - io: {errors: allowed}
  - expect: {state: connected, reconnects: 3, last_error: ECONNRESET, link_downs: 3, link_ups: 3, within: 30s}
  - io: 4
