version: 1
name: kernel-both
description: The kernel on both sides, as for testing a kernel patch. A device goes away under load.
server: {implementation: kernel, queue_depth: 16, always_invalidate: true}
client: {implementation: kernel, paths: 2, policy: round-robin}
steps:
  - open
  - io: {count: 600, size: 4KiB, depth: 8, mix: both, wait: false}
  - remove_device: {path: 0}
  - expect: {path: 0, state: disconnected, within: 30s}
  - wait_io
  - close
