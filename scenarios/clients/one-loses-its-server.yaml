version: 1
name: one-loses-its-server
description: >
  Two clients use two servers. One server stops, and the other's client notices nothing.
clients: 2
servers: 2
steps:
  - open
  - open: {client: 1, server: 1}
  - io: {client: 1, until: wait_io, depth: 2}
  - stop_server
  - expect: {path: 0, state: disconnected, within: 20s}
  - wait_io
  - expect: {path: 1, state: connected, reconnects: 0}
  - converge
