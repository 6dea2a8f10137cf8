version: 1
name: kernel-client-paths
description: The kernel's client drops, removes and adds paths under load, and outlives a restart of our server.
server: {queue_depth: 16, chunk_size: 32KiB, always_invalidate: true}
client: {implementation: kernel, paths: 2, policy: round-robin}
steps:
  - open
  - io: {count: 600, size: 4KiB, depth: 8, mix: both, wait: false}
  - disconnect: {path: 0}
  - expect: {path: 0, state: disconnected}
  - expect: {side: server, path: 0, state: disconnected, within: 30s}
  - reconnect: {path: 0}
  - remove_path: {path: 1}
  - expect: {side: server, path: 1, state: disconnected, within: 30s}
  - add_path: {path: 1}
  - wait_io
  - stop_server
  - expect: {state: disconnected, within: 30s}
  - io: {count: 4, size: 4KiB, errors: all}
  - start_server: {always_invalidate: false}
  - reconnect: {path: 0}
  - io: {count: 32, size: 28KiB, depth: 4, mix: both}
  - close
