version: 1
name: server-unreachable
description: >
  The server never hears the end of the handshake and gets UNREACHABLE. Both sides fail with
  ECONNRESET.
faults:
  - {at: ESTABLISHED, side: server, become: UNREACHABLE}
steps:
  - open: {error: ECONNRESET}
  - expect: {side: server, state: disconnected, last_error: ECONNRESET, within: 10s}
  - open
  - io: 4
