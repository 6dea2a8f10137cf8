version: 1
name: half-a-response
description: >
  The data of a read goes out, and the response behind it in the same chain is refused. The read is
  run again on the other path.
client: {paths: 2}
steps:
  - open
  - inject: {at: ibv_post_send, side: server, path: 0, fail: ENOMEM, posted: 1}
  - io: {count: 4, size: 4KiB, mix: read}
  - expect: {path: 1, failovers: 1}
