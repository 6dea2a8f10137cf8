version: 1
name: every-operation
description: >
  Each operation moves the right data, from a disk that is slow, interrupted and gives short counts.
service: rnbd
steps:
  - open
  - io: {count: 32, size: 1KiB, depth: 3, mix: any, at: 0}
  - disk: {delay: 1ms, fail: EINTR, times: 3, short_transfers: true, cold: true}
  - io: {count: 32, size: 2KiB, depth: 3, mix: any, at: 0}
  - probe: messages
  - reconnect
  - io: {size: 2KiB, mix: read, at: 0}
