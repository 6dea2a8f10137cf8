version: 1
name: remove-path-frees-before-unlink
description: >
  Requests are submitted while a removed path is closed but still listed.
client: {paths: 2, policy: min-inflight}
steps:
  - open
  - inject: {at: rdma_destroy_id, side: client, path: 0, delay: 3s}
  - parallel:
      - remove_path: {path: 0}
      - [{sleep: 1500ms}, {io: {count: 4}}]
  - close
