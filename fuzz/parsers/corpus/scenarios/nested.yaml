name: "nested: steps"
client: {paths: 2, devices: 1, policy: round-robin}
faults:
  - {at: ibv_create_cq, nth: 2..4, hold: {until: ibv_dealloc_pd, limit: 2s}}
steps:
  - open: {error: any}
  - parallel:
      - io: {count: 4, size: 1KiB, errors: allowed}
      - link_down: {path: 1, side: server}
  - sleep: 1.5s
  - start_server: {queue_depth: 4}
