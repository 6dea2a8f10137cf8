version: 1
name: srv-stats-freed-under-io
description: >
  The server closes a path while a request is between its state check and being counted.
server: {always_invalidate: true}
steps:
  - open
  - inject: {at: ibv_dereg_mr, side: server, delay: 3s}
  - io: {count: 1, wait: false, errors: allowed}
  - sleep: 1500ms
  - disconnect: {path: 0, side: server}
  - wait_io
  - close
