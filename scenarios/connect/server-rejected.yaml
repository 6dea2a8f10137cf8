version: 1
name: server-rejected
description: >
  The server's last step of a connect ends in REJECTED. It closes the path with ECONNRESET, and so
  does the client.
faults:
  - {at: ESTABLISHED, side: server, nth: 2, become: REJECTED}
  # Or the handshake could overtake the event.
  - {at: ibv_post_send, side: client, delay: 1s}
steps:
  - open: {error: ECONNRESET}
  - expect: {side: server, state: disconnected, last_error: ECONNRESET, within: 10s}
  - open
  - io: 4
