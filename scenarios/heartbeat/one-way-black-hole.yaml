version: 1
name: one-way-black-hole
description: Only what the client sends is lost. Both sides find out, and the other path takes over.
server: {heartbeat_interval: 300ms}
client: {paths: 2, heartbeat_interval: 300ms, connect_timeout: 2s}
steps:
  - open
  - blackhole: {path: 0, side: client, one_way: true}
  - io: {count: 8, size: 4KiB, depth: 2}
  - expect: {path: 0, state: disconnected}
  - expect: {side: server, path: 0, state: disconnected, within: 30s}
  - converge
