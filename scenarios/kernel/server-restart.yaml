version: 1
name: kernel-server-restart
description: The kernel's server drops a path, and is then unloaded and loaded again. The data stays.
server: {implementation: kernel, queue_depth: 16, chunk_size: 16KiB}
client: {paths: 2}
steps:
  - open
  - io: {count: 300, size: 12KiB, depth: 8, mix: both, wait: false}
  - disconnect: {side: server, path: 0}
  - expect: {path: 0, state: connected, reconnects: 1.., within: 60s}
  - wait_io
  - expect: {side: server, state: connected, writes: 1..}
  - stop_server
  - expect: {state: disconnected, within: 30s}
  - start_server: {always_invalidate: true}
  - expect: {state: connected, within: 60s}
  - io: {count: 32, size: 12KiB, depth: 8, mix: read}
  - close
