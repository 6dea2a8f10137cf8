version: 1
name: server-stops-under-io
description: The server's close waits for the requests that its application still holds.
client: {paths: 2, policy: round-robin}
steps:
  - open
  - application: {delay: 100ms}
  - io: {count: 16, size: 4KiB, depth: 4, wait: false, errors: allowed}
  - expect: {side: server, inflight: 1.., within: 10s}
  - stop_server
  - wait_io
  - expect: {side: server, link_downs: 1}
  - converge
