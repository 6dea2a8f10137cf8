version: 1
name: bad-accepts
description: >
  An accept with the wrong magic, version or queue depth is ECONNRESET at once. A reject gives the
  server's errno.
steps:
  - scripted_server:
      twists:
        - {set: accept.magic, to: 0}
        - {set: accept.version, to: 0x0100, nth: 2}
        - {set: accept.queue_depth, to: 0, nth: 3}
        - {set: accept.error, to: 16, nth: 4}
  - open: {error: ECONNRESET}
  - open: {error: ECONNRESET}
  - open: {error: ECONNRESET}
  - open: {error: EBUSY}
  - open
