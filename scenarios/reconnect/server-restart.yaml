version: 1
name: server-restart
description: >
  A restarted server has lost the session, and any path that has connected before may make it anew.
client: {paths: 2}
steps:
  - open
  - io: {count: 4, depth: 4, mix: write}
  - stop_server
  - expect: {state: disconnected, failed_reconnects: 1.., within: 30s}
  - start_server
  - expect: {state: connected, reconnects: 2, link_downs: 1, link_ups: 1, within: 30s}
  - io: {count: 4, depth: 4, mix: read}
