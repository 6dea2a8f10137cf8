version: 1
name: listen-fails
description: A server that cannot listen says so, and leaves nothing behind for the next one to trip over.
steps:
  - inject: {at: rdma_listen, side: server, fail: EADDRINUSE}
  - start_server: {error: EADDRINUSE}
  - start_server
  - open
  - io: 4
