version: 1
name: stale-write-after-abort
description: A slow write is aborted in a black hole, and its block is written again on the other path.
client: {paths: 2}
steps:
  - open
  - disconnect: 1
  - application: {delay: 100ms}
  - io: {size: 1, wait: false}
  - sleep: 1ms
  - application: {delay: 5s}
  - io: {wait: false, errors: all}
  - sleep: 200ms
  - application: {delay: 1ms}
  - blackhole: {path: 0}
  - disconnect: 0
  - wait_io
  - reconnect: 1
  - io
