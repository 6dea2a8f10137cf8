version: 1
name: all-or-nothing
description: One path that cannot connect fails the whole open, and the path that did connect is closed.
client: {paths: 2}
faults:
  - {at: rdma_resolve_route, side: client, path: 1, fail: ENETUNREACH}
steps:
  - open: {error: ENETUNREACH}
  - expect: {side: server, state: disconnected, link_ups: 1, link_downs: 1, within: 10s}
  - open
  - io: 4
