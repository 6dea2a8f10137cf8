version: 1
name: add-and-remove
description: Paths come and go under load, until none of the first is left.
client: {paths: 3, policy: round-robin}
steps:
  - open: {paths: 1}
  - application: {delay: 1ms}
  - io: {count: 200, depth: 4, wait: false}
  - add_path: {path: 1}
  - add_path: {path: 1, error: EEXIST}
  - remove_path: {path: 0}
  - add_path: {path: 2}
  - remove_path: {path: 1}
  - remove_path: {path: 1, error: ENOENT}
  - wait_io
  - expect: {path: 2, state: connected, link_downs: 0}
