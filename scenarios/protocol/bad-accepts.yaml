version: 1
name: bad-accepts
description: >
  An accept with the wrong magic, version or queue depth, or with no room for data, is ECONNRESET at once.
  A reject gives the server's errno.
steps:
  - scripted_server:
      twists:
        - {set: accept.magic, to: 0}
        - {set: accept.version, to: 0x0100, nth: 2}
        - {set: accept.queue_depth, to: 0, nth: 3}
        - {set: accept.error, to: 16, nth: 4}
        - {set: accept.max_io_size, to: 0, nth: 5}
  - open: {error: ECONNRESET}
  - open: {error: ECONNRESET}
  - open: {error: ECONNRESET}
  - open: {error: EBUSY}
  - open: {error: ECONNRESET}
  - open
