version: 1
name: attempts-used-up
description: >
  After its last attempt a path stays closed, even when the server is back, until it is told to
  reconnect.
client: {max_reconnect_attempts: 2, reconnect_delay: 20ms}
steps:
  - open
  - stop_server
  - expect: {failed_reconnects: 2, within: 30s}
  - start_server
  - sleep: 300ms
  - expect: {state: disconnected, failed_reconnects: 2}
  - reconnect: {path: 0}
  - io: 4
