version: 1
name: beat-not-posted
description: A heartbeat that cannot be posted fails the path, with the errno of the post.
client: {heartbeat_interval: 300ms}
steps:
  - open
  - inject: {at: ibv_post_send, side: client, fail: ENOMEM}
  - expect: {state: connected, reconnects: 1, last_error: ENOMEM, within: 30s}
