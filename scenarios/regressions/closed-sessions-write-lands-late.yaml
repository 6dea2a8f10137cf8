version: 1
name: closed-sessions-write-lands-late
description: A session closes with a slow write in flight, and the next one writes the same block.
steps:
  - open
  - application: {delay: 2s}
  - io: {mix: write, wait: false, errors: all}
  - expect: {side: server, inflight: 1, within: 5s}
  - sleep: 200ms
  - application: {delay: 1ms}
  - close
  - wait_io
  - open
  - io: {mix: write}
