version: 1
name: invalidation-changes
description: >
  Whether keys are renewed is settled by each connect, so a session follows a server that changes
  its mind.
steps:
  - open
  - io: {count: 8, depth: 4}
  - start_server: {always_invalidate: true}
  - expect: {state: connected, reconnects: 1, within: 30s}
  - io: {count: 16, depth: 4}
