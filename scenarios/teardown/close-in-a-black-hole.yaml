version: 1
name: close-in-a-black-hole
description: Close does not wait for a server that cannot answer, and the server cleans up alone.
server: {heartbeat_interval: 300ms}
steps:
  - open
  - blackhole: {path: 0}
  - io: {count: 2, depth: 2, wait: false, errors: all}
  - close
  - expect: {side: server, state: disconnected, link_downs: 1, within: 30s}
