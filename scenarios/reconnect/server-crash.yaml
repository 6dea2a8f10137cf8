version: 1
name: server-crash
description: >
  The server's machine dies under load, and comes back. The client has to find that out by itself, and no request
  may hang meanwhile.
client: {paths: 2}
steps:
  - open
  - io: {until: wait_io, depth: 2, errors: allowed, max_latency: 60s}
  - sleep: 100ms
  - crash_server
  - expect: {state: disconnected, within: 60s}
  - start_server
  - expect: {state: connected, within: 60s}
  - wait_io
  - io: {count: 4, depth: 2}
