version: 1
name: server-connect-error
description: >
  CONNECT_ERROR on the server's second connection takes the first with it. Both sides fail with
  ECONNRESET.
client: {io_connections: 2}
faults:
  - {at: ESTABLISHED, side: server, nth: 2, become: CONNECT_ERROR}
steps:
  - open: {error: ECONNRESET}
  - expect: {side: server, state: disconnected, last_error: ECONNRESET, within: 10s}
  - open
  - io: 4
