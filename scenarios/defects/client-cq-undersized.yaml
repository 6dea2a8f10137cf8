version: 1
name: client-cq-undersized
description: >
  A QP is flushed with all its receives posted and sends outstanding too.
steps:
  - open
  - blackhole: {path: 0}
  - io: {count: 4, depth: 4, mix: write, wait: false, errors: all}
  - disconnect: {path: 0}
  - wait_io
  - close
