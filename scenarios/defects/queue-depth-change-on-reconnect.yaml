version: 1
name: queue-depth-change-on-reconnect
description: >
  The server restarts with fewer chunks than the client has permits.
server: {queue_depth: 8}
client: {max_reconnect_attempts: 0}
steps:
  - open
  - start_server: {queue_depth: 2}
  - expect: {path: 0, state: disconnected, within: 10s}
  - reconnect: {path: 0, error: ECONNRESET}
  - close
