version: 1
name: full-flush
description: >
  A QP fails with every receive and a full load of sends posted. All of them flush into one CQ,
  unsignalled ones too.
server: {queue_depth: 16}
steps:
  - open
  - inject: {at: ibv_post_send, side: client, nth: 12, raise: QP_ERROR}
  - io: {count: 32, size: 4KiB, depth: 16, errors: allowed}
  - expect: {state: connected, reconnects: 1, within: 30s}
  - io: 4
