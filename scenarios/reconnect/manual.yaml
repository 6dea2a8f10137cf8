version: 1
name: manual
description: >
  A disconnected path stays down and fails IO at once. Nothing waits for the reconnect, and the data
  is still there after it.
steps:
  - open
  - io: {count: 4, depth: 4, mix: write}
  - disconnect: {path: 0}
  - io: {count: 2, errors: all}
  - sleep: 300ms
  - expect: {state: disconnected, link_downs: 1, reconnects: 0}
  - reconnect: {path: 0}
  - io: {count: 4, depth: 4, mix: read}
  - expect: {reconnects: 1, link_ups: 1}
