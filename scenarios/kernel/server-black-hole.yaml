version: 1
name: kernel-server-black-hole
description: One of two paths to the kernel's server goes silent under load, and no request fails.
server: {implementation: kernel, queue_depth: 16, always_invalidate: true}
client: {paths: 2, policy: round-robin, heartbeat_interval: 500ms, invalidate_reads: true}
steps:
  - open
  - io: {count: 600, size: 4KiB, depth: 8, mix: both, wait: false}
  - blackhole: {path: 0}
  - io: {count: 16, size: 4KiB, depth: 4, mix: both}  # The load above may already be over.
  - expect: {path: 0, state: disconnected, within: 30s}
  - wait_io
  - expect: {path: 1, state: connected, failovers: 1..}
  - heal: {path: 0}
  - close
