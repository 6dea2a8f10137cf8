# Frozen. Every later release must read this file, and find in it what format_test.cpp says.
version: 1
name: every key
description: "Two lines,\nand a \"quote\": #1"
seed: 18446744073709551615
profile: rxe
skip: {siw: no reason, sim-siw: "none, either"}
server:
  implementation: user
  queue_depth: 16
  chunk_size: 32KiB
  always_invalidate: true
  heartbeat_interval: 250ms
  heartbeat_misses: 3
  handshake_timeout: 1.5s
client:
  implementation: user
  paths: 3
  devices: 2
  ipv6: true
  io_connections: 2
  poll_connections: 1
  invalidate_reads: true
  policy: min-latency
  connect_timeout: 3s
  reconnect_delay: 0
  max_reconnect_attempts: 7
  heartbeat_interval: 1s
  heartbeat_misses: 4
faults:
  - {at: ibv_post_send, side: client, path: 1, nth: 2..4, fail: ENOMEM, posted: 1}
  - {at: ESTABLISHED, nth: 2.., become: REJECTED, status: 8}
  - {at: ibv_create_cq, hold: {until: ibv_dealloc_pd, limit: 1s}}
  - {at: ibv_reg_mr, delay: 3s}
  - {at: rdma_connect, delay_after: 3s}
  - {at: DISCONNECTED, drop: true}
  - {at: completion, raise: QP_ERROR}
steps:
  - open: {paths: 2, error: any}
  - add_path: {path: 2, error: EEXIST}
  - remove_path: {path: 1, error: allowed}
  - disconnect: {path: 1, side: server}
  - reconnect: 2
  - policy: round-robin
  - io: {count: 9, size: 8KiB, depth: 3, mix: read, segments: 2, zero_copy: true, via: polled, wait: false, errors: all}
  - wait_io
  - link_down: {path: 1, side: server}
  - link_up: 1
  - remove_route
  - add_route
  - remove_device: {hardware: true}
  - add_device
  - blackhole: {one_way: true}
  - loss: {percent: 20}
  - heal
  - stop_server
  - start_server
  - start_server: {queue_depth: 2, error: EADDRINUSE}
  - application: {delay: 1ms, fail_requests: EIO, refuse_sessions: EPERM}
  - scripted_client: {path: 1, outcome: dropped, twists: [{omit: connect, nth: 2}, {set: write.chunk, to: 9}]}
  - scripted_server: {twists: [{repeat: response}, {late: heartbeat_ack}]}
  - sleep: 2ms
  - inject: {at: alloc, fail: ENOMEM}
  - expect: {side: client, path: 2, state: disconnected, reads: 1, writes: 2.., inflight: 0..3, failovers: 4,
             reconnects: 5, failed_reconnects: 6, link_ups: 7, link_downs: 8, last_error: ENODEV, within: 9s}
  - converge
  - parallel: [close, [open, close], []]
  - repeat: {times: 2, steps: [close]}
