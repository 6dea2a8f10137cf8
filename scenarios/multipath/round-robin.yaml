version: 1
name: round-robin
description: >
  Round-robin takes the paths in turn. With one request at a time, min-inflight always finds a tie
  and takes the first.
client: {paths: 2, policy: round-robin}
steps:
  - open
  - io: {count: 8, mix: write}
  - expect: {path: 0, writes: 4}
  - expect: {path: 1, writes: 4}
  - policy: min-inflight
  - io: {count: 8, mix: read}
  - expect: {path: 0, reads: 8}
