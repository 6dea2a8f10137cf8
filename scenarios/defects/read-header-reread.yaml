version: 1
name: read-header-reread
description: >
  A slow read is given up with its path. The path comes back, and a larger write takes the same chunk.
steps:
  - open
  - application: {delay: 3s}
  - io: {count: 1, size: 512, mix: read, wait: false, errors: all}
  - expect: {side: server, inflight: 1, within: 2s}
  - reconnect: {path: 0}
  - io: {count: 1, size: 4KiB, mix: write}
  - close
