version: 1
name: hb-unsignalled-sq-overflow
description: >
  An idle path sends more heartbeats than its send queue has slots.
client: {heartbeat_interval: 50ms, heartbeat_misses: 600}
steps:
  - open
  - sleep: 3s
  - expect: {path: 0, state: connected, reconnects: 0}
  - close
