version: 1
name: request-admitted-as-path-closes
description: >
  The path closes while the server revokes a request's key. The request must not run: by then its client
  may have written newer data on another path.
server: {always_invalidate: true}
client: {max_reconnect_attempts: 0}
steps:
  - open
  - application: {delay: 20s}
  - inject: {at: ibv_dereg_mr, side: server, delay: 3s}
  - io: {wait: false, errors: all}
  - sleep: 1500ms
  - disconnect: {path: 0, side: server}
  - sleep: 2s
  - expect: {side: server, inflight: 0, within: 5s}
