version: 1
name: server-disconnects
description: The server never reconnects. It closes the path, and the client does the rest.
steps:
  - open
  - disconnect: {side: server, path: 0}
  - expect: {state: connected, reconnects: 1, last_error: ECONNRESET, within: 30s}
  - expect: {side: server, last_error: ECONNABORTED, link_ups: 2, link_downs: 1}
  - io: 4
