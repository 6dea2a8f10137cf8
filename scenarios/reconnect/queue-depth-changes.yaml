version: 1
name: queue-depth-changes
description: >
  Permits are numbered for one queue depth, so a session refuses a server with another and stops
  trying. A new session takes it.
steps:
  - open
  - start_server: {queue_depth: 8}
  - expect: {state: disconnected, failed_reconnects: 1.., within: 30s}
  - reconnect: {path: 0, error: ECONNRESET}
  - close
  - open
  - io: {count: 16, depth: 8}
