version: 1
name: sge-out-of-scope
description: >
  Each response carries the chunk's new key, from a scatter entry of its own.
server: {always_invalidate: true}
steps:
  - open
  - io: {count: 4}
  - close
