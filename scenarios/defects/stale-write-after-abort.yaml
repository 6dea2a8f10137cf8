version: 1
name: stale-write-after-abort
description: A slow write is aborted in a black hole, and its block is written again on the other path.
client: {paths: 2}
steps:
  - open
  - disconnect: 1
  - application: {delay: 600ms}
  - io: {size: 1, wait: false}
  - expect: {side: server, inflight: 1, within: 5s}
  - sleep: 200ms
  - application: {delay: 5s}
  - io: {wait: false, errors: all}
  - expect: {side: server, writes: 2, within: 5s}
  - expect: {inflight: 1, within: 5s}
  - sleep: 200ms
  - application: {delay: 1ms}
  - blackhole: {path: 0}
  - disconnect: 0
  - wait_io
  - reconnect: 1
  - io
