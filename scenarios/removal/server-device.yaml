version: 1
name: server-device
description: >
  The server's device takes a path and a listener with it. The server listens again when the device
  is back.
server: {heartbeat_interval: 300ms}
client: {paths: 2, heartbeat_interval: 300ms, connect_timeout: 2s}
steps:
  - open
  - remove_device: {path: 0, side: server}
  - expect: {side: server, path: 0, state: disconnected, within: 10s}
  - io: {count: 8, depth: 2}
  - expect: {path: 0, state: disconnected, within: 30s}
  - add_device: {path: 0, side: server}
  - expect: {path: 0, state: connected, within: 60s}
