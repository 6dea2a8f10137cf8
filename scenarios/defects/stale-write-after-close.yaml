version: 1
name: stale-write-after-close
description: A session closes in a black hole with a slow write in flight, and the next one writes the same block.
steps:
  - open
  - application: {delay: 5s}
  - io: {wait: false, errors: all}
  - sleep: 1ms
  - application: {delay: 1ms}
  - blackhole
  - close
  - heal
  - wait_io
  - open
  - io
