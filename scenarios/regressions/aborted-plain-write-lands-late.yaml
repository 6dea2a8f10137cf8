version: 1
name: aborted-plain-write-lands-late
description: >
  A slow write is aborted on a path that the server still believes in. A newer write to its block comes on a
  new path, under another permit. The client sends no epochs, like the kernel's.
client: {paths: 2, number_requests: false}
steps:
  - open: {paths: 1}
  - application: {delay: 600ms}
  - io: {size: 512, mix: write, wait: false}
  - expect: {side: server, inflight: 1, within: 5s}
  - sleep: 200ms
  - application: {delay: 4s}
  - io: {size: 1024, mix: write, wait: false, errors: all}
  - expect: {side: server, writes: 2, within: 5s}
  - expect: {inflight: 1, within: 5s}
  - sleep: 200ms
  - application: {delay: 1ms}
  - blackhole: {path: 0}
  - remove_path: 0
  - wait_io
  - add_path: 1
  - io: {size: 1024, mix: write}
  - heal: {path: 0}
