version: 1
name: failover
description: A request on a path that breaks moves at once, long before the reconnect timer.
client: {paths: 2, reconnect_delay: 60s}
steps:
  - open
  - inject: {at: receive_completion, side: client, path: 0, become: LOC_QP_OP_ERR}
  - io: {count: 16, size: 4KiB, depth: 4}
  - expect: {path: 0, state: disconnected, last_error: ECONNRESET}
  - expect: {path: 1, failovers: 1.., link_downs: 0}
