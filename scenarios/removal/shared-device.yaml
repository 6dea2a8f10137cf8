version: 1
name: shared-device
description: Two paths on one device go together, and the device is released once.
server: {heartbeat_interval: 300ms}
client: {paths: 2, devices: 1}
steps:
  - open
  - io: {count: 200, depth: 4, wait: false, errors: allowed}
  - remove_device: {path: 1}
  - expect: {state: disconnected, link_downs: 1, within: 10s}
  - converge
