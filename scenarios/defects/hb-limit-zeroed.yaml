version: 1
name: hb-limit-zeroed
description: >
  After a reconnect the link is silent for less time than the heartbeat allows.
server: {heartbeat_interval: 1h}
client: {heartbeat_interval: 500ms, heartbeat_misses: 60}
steps:
  - open
  - reconnect: {path: 0}
  - blackhole: {path: 0}
  - sleep: 2s
  - expect: {path: 0, state: connected}
  - heal: {path: 0}
  - close
