version: 1
name: reconnect-as-path-opens
description: A reconnect that comes just as a new path has connected waits for a connect of its own.
client: {paths: 2}
steps:
  - open: {paths: 1}
  - parallel:
      - add_path: {path: 1}
      - - expect: {path: 1, state: connected, within: 30s}
        - reconnect: {path: 1}
        - expect: {path: 1, state: connected, reconnects: 1}
