version: 1
name: close-under-io
description: Close completes each request in flight once, and wakes the caller that waits for a permit.
steps:
  - open
  - application: {delay: 60s}
  - io: {count: 4, depth: 4, wait: false, errors: all}
  - parallel:
      - io: {count: 2, errors: all}
      - [sleep: 50ms, close]
  - wait_io
  - application
