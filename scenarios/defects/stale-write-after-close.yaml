version: 1
name: stale-write-after-close
description: A session closes in a black hole with a slow write in flight, and the next one writes the same block.
steps:
  - open
  - application: {delay: 5s}
  - io: {wait: false, errors: all}
  - expect: {side: server, inflight: 1, within: 5s}
  - sleep: 200ms
  - application: {delay: 1ms}
  - blackhole
  - close
  - heal
  - wait_io
  - open
  - io
