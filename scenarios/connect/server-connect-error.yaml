version: 1
name: server-connect-error
description: >
  CONNECT_ERROR on the server's last connection takes the others with it. Both sides fail with
  ECONNRESET.
client: {io_connections: 2}
faults:
  - {at: ESTABLISHED, side: server, nth: 3, become: CONNECT_ERROR}
  # Or the handshake could overtake the event.
  - {at: ibv_post_send, side: client, delay: 1s}
steps:
  - open: {error: ECONNRESET}
  - expect: {side: server, state: disconnected, last_error: ECONNRESET, within: 10s}
  - open
  - io: 4
