version: 1
name: server-rejected
description: >
  The server's last step of a connect ends in REJECTED. It closes the path with ECONNRESET, and so
  does the client.
faults:
  - {at: ESTABLISHED, side: server, become: REJECTED}
steps:
  - open: {error: ECONNRESET}
  - expect: {side: server, state: disconnected, last_error: ECONNRESET, within: 10s}
  - open
  - io: 4
