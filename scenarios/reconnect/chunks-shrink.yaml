version: 1
name: chunks-shrink
description: A session keeps the smallest request size that any server has given it.
server: {chunk_size: 16KiB}
steps:
  - open
  - io: {count: 2, size: 12KiB}
  - start_server: {chunk_size: 8KiB}
  - expect: {state: connected, reconnects: 1, within: 30s}
  - io: {count: 2, size: 12KiB, errors: all}
  - io: {count: 2, size: 4KiB}
