version: 1
name: remove-path-frees-before-unlink
description: >
  Requests are submitted while the removal of a path waits for a slow submitter.
client: {paths: 2, policy: min-inflight}
steps:
  - open
  - inject: {at: rdma_destroy_id, side: client, path: 0, delay: 1s}
  - parallel:
      - remove_path: {path: 0}
      - [{sleep: 500ms}, {inject: {at: ibv_post_send, side: client, path: 1, delay: 1s}}, io]
      - [{sleep: 1250ms}, {io: {count: 4}}]
  - close
