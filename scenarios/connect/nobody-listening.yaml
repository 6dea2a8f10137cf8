version: 1
name: nobody-listening
description: >
  With no server the open fails at once, not at its timeout. InfiniBand rejects the request and
  iWARP refuses the call, so the errno differs.
steps:
  - stop_server
  - open: {error: any}
  - start_server
  - open
  - io: 4
