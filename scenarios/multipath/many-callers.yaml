version: 1
name: many-callers
description: >
  Callers on ordinary, service and polled connections share four permits while a path reconnects
  under them.
client: {paths: 2, io_connections: 2, poll_connections: 1, policy: round-robin}
steps:
  - open
  - parallel:
      - io: {count: 32, size: 4KiB, depth: 4}
      - io: {count: 16, size: 64, depth: 2, via: admin}
      - io: {count: 16, depth: 2, via: polled}
      - [reconnect: {path: 0}, reconnect: {path: 1}]
