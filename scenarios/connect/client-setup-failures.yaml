version: 1
name: client-setup-failures
description: Whichever object the client cannot make, it frees those before it and reports that errno.
steps:
  - inject: {at: rdma_create_event_channel, side: client, fail: EMFILE}
  - open: {error: EMFILE}
  - inject: {at: ibv_alloc_pd, side: client, fail: ENOMEM}
  - open: {error: ENOMEM}
  - inject: {at: ibv_create_cq, side: client, nth: 2, fail: ENOMEM}
  - open: {error: ENOMEM}
  - inject: {at: rdma_create_qp, side: client, nth: 2, fail: EINVAL}
  - open: {error: EINVAL}
  - inject: {at: ibv_reg_mr, side: client, fail: EFAULT}
  - open: {error: EFAULT}
  - open
  - io: 4
