version: 1
name: invalidation
description: >
  Both sides revoke keys: the server each chunk's, and the client each read buffer's, where the
  device has windows.
server: {always_invalidate: true}
client: {invalidate_reads: true, io_connections: 2}
steps:
  - open
  - io: {count: 32, size: 4KiB, depth: 4}
  - application: {fail_requests: EIO}
  - io: {count: 8, size: 4KiB, depth: 4, errors: all}
  - application
  - io: {count: 16, size: 4KiB, depth: 4}
  - expect: {reconnects: 0}
