version: 1
name: closed-sessions-write-arrives-late
description: >
  The server misses a session's close, and picks up its last write only after the next session has written the
  same block.
client: {paths: 2}
steps:
  - open
  - disconnect: 0
  - inject: {at: receive_completion, side: server, path: 1, delay: 4s}
  - io: {mix: write, wait: false, errors: all}
  - sleep: 200ms
  - blackhole: {path: 1}
  - close
  - wait_io
  - open: {paths: 1}
  - io: {mix: write}
  - sleep: 4s
  - io: {mix: read}
  - heal: {path: 1}
