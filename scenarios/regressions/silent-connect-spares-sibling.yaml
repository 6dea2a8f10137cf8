version: 1
name: silent-connect-spares-sibling
description: >
  On siw, rdma_connect blocks while its packets are lost. It once did so on the thread that handles every
  path's CM events, so that no other path could reconnect either.
client: {paths: 2, connect_timeout: 20s}
steps:
  - open
  - blackhole: {path: 0}
  - parallel:
      - reconnect: {path: 0, error: allowed}
      - [{sleep: 2s}, {reconnect: {path: 1}}, {heal: {path: 0}}]
  - io: {count: 4}
  - close
