version: 1
name: kernel-client-server-fault
description: Our server fails to post a response. The kernel's client moves its requests to the other path.
server: {queue_depth: 16}
client: {implementation: kernel, paths: 2, policy: round-robin}
steps:
  - inject: {at: ibv_create_cq, side: server, nth: 2, fail: ENOMEM}
  - open: {error: any}
  - open
  - inject: {at: ibv_post_send, side: server, path: 0, nth: 10, fail: ENOMEM}
  - io: {count: 200, size: 4KiB, depth: 8, mix: both}
  - expect: {path: 0, state: disconnected, within: 30s}
  - expect: {path: 1, state: connected, failovers: 1..}
  - close
