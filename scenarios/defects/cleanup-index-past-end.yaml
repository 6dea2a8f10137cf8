version: 1
name: cleanup-index-past-end
description: >
  Every connection is up when the client's first registration fails.
faults:
  - {at: ibv_reg_mr, side: client, fail: ENOMEM}
steps:
  - open: {error: ENOMEM}
