version: 1
name: failover-while-served
description: >
  A write is sent again while the application still holds the first copy. The second must wait, or
  the first could land after a later write.
client: {paths: 2, reconnect_delay: 60s}
steps:
  - open
  - application: {delay: 1s}
  - io: {count: 2, size: 4KiB, wait: false}
  - expect: {side: server, path: 0, inflight: 1, within: 10s}
  - disconnect: {path: 0}
  - wait_io
  - expect: {path: 1, failovers: 1}
