version: 1
name: failing-attempts
description: >
  Attempts that fail part-way on one path must not use up what the other path holds of their shared
  device.
client: {paths: 2, devices: 1, reconnect_delay: 10ms}
steps:
  - open
  - inject: {at: ADDR_RESOLVED, side: client, path: 0, nth: 1..4, become: ADDR_ERROR}
  - disconnect: {side: server, path: 0}
  - io: {count: 32, depth: 4}
  - expect: {path: 0, state: connected, failed_reconnects: 4.., within: 30s}
  - expect: {path: 1, state: connected, reconnects: 0}
