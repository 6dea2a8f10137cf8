version: 1
name: map-bufs-error-returns-success
description: >
  The server cannot register its chunks, and has to refuse the path.
faults:
  - {at: ibv_reg_mr, side: server, fail: ENOMEM}
steps:
  - open: {error: ENOMEM}
