version: 1
name: registered-memory
description: >
  The caller's memory is registered on every path. It must leave a removed device, and follow the
  path back.
server: {heartbeat_interval: 300ms}
client: {paths: 2, policy: round-robin}
steps:
  - open
  - application: {delay: 10ms}
  - io: {count: 200, size: 4KiB, depth: 4, zero_copy: true, wait: false}
  - remove_device: {path: 0}
  - add_device: {path: 0}
  - converge
