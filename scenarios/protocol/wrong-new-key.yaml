version: 1
name: wrong-new-key
description: >
  A response brings the new key of another chunk. The client gives the path up.
server: {always_invalidate: true}
client: {max_reconnect_attempts: 0}
steps:
  - scripted_server: {twists: [{set: response.key_chunk, nth: 3, to: 999}]}
  - open
  - io: {count: 2, depth: 1, mix: write}
  - io: {count: 1, mix: write, errors: all}
  - expect: {last_error: EPROTO}
