version: 1
name: partial-chain-post
description: >
  Each post of the client is cut off after its first work request.
lenient: true  # The correct stack may post no chain at all.
steps:
  - open
  - inject: {at: ibv_post_send, side: client, fail: ENOMEM, posted: 1}
  - io: {count: 4, mix: write, errors: allowed}
  - close
