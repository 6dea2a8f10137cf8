version: 1
name: post-fails
description: A refused post may have gone out in part, so the path is taken down before the request moves.
client: {paths: 2}
steps:
  - open
  - inject: {at: ibv_post_send, side: client, path: 0, fail: ENOMEM}
  - io: {count: 8, size: 4KiB, depth: 2}
  - expect: {path: 0, state: connected, reconnects: 1, last_error: ENOMEM, within: 30s}
