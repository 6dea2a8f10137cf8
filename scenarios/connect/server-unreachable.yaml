version: 1
name: server-unreachable
description: >
  The server never hears the end of the handshake and gets UNREACHABLE. Both sides fail with
  ECONNRESET.
faults:
  - {at: ESTABLISHED, side: server, nth: 2, become: UNREACHABLE}
  # Or the handshake could overtake the event.
  - {at: ibv_post_send, side: client, delay: 1s}
steps:
  - open: {error: ECONNRESET}
  - expect: {side: server, state: disconnected, last_error: ECONNRESET, within: 10s}
  - open
  - io: 4
