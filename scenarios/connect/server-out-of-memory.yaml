version: 1
name: server-out-of-memory
description: The server's own errno travels in the reject, wherever in its set-up the failure was.
steps:
  - inject: {at: alloc, side: server, fail: ENOMEM}
  - open: {error: ENOMEM}
  - inject: {at: ibv_reg_mr, side: server, fail: EFAULT}
  - open: {error: EFAULT}
  - inject: {at: rdma_create_qp, side: server, fail: ENOSPC}
  - open: {error: ENOSPC}
  - open
  - io: 4
