version: 1
name: unsignalled-wr-no-handler
description: >
  A QP fails while an unsignalled write is outstanding.
steps:
  - open
  - blackhole: {path: 0}
  - io: {count: 2, depth: 2, mix: write, wait: false, errors: all}
  - inject: {at: rdma_disconnect, side: client, nth: 2, delay_after: 200ms}
  - disconnect: {path: 0}
  - wait_io
  - close
