version: 1
name: close-races
description: Two closes race each other, IO, and every kind of path control.
client: {paths: 3}
steps:
  - open: {paths: 2}
  - io: {count: 64, depth: 4, wait: false, errors: allowed}
  - parallel:
      - close
      - close
      - reconnect: {path: 0, error: allowed}
      - remove_path: {path: 1, error: allowed}
      - add_path: {path: 2, error: allowed}
