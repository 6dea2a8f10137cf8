version: 1
name: failover-waits-for-reconnect-timer
description: >
  A path breaks under a request, long before its next reconnect. The other path is idle.
client: {paths: 2, reconnect_delay: 20s}
steps:
  - open
  - application: {delay: 1s}
  - io: {count: 1, wait: false}
  - disconnect: {path: 0, side: server}
  - expect: {path: 1, failovers: 1, within: 8s}
  - wait_io
  - close
