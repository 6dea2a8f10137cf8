version: 1
name: post-meets-closing-connection
description: >
  siw refuses a post with ENOTCONN while its connection closes. The path ends with the same error as if the
  flush or the CM event had come first.
steps:
  - open
  - inject: {at: ibv_post_send, side: server, fail: ENOTCONN}
  - io: {errors: allowed}
  - expect: {state: connected, reconnects: 1, within: 30s}
  - expect: {side: server, last_error: ECONNRESET}
