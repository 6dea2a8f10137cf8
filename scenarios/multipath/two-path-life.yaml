version: 1
name: two-path-life
description: Open, IO, reconnect and close on two paths. It is short enough to sweep.
client: {paths: 2, policy: round-robin}
steps:
  - open
  - io: {count: 8, size: 4KiB, depth: 2}
  - reconnect: {path: 0}
  - io: {count: 4, size: 4KiB, depth: 2}
  - close
