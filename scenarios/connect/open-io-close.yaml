version: 1
name: open-io-close
description: The plain life of a session, and what each side has counted by the end.
steps:
  - open
  - io: {count: 8, size: 4KiB, depth: 4, mix: write}
  - io: {count: 8, size: 4KiB, depth: 4, mix: read}
  - expect: {state: connected, reads: 8, writes: 8, inflight: 0, reconnects: 0}
  - expect: {side: server, state: connected, reads: 8, writes: 8, link_ups: 1, within: 10s}
  - close
  - expect: {side: server, state: disconnected, link_downs: 1, within: 10s}
