version: 1
name: late-addr-resolved-after-teardown
description: >
  The CM thread has fetched ADDR_RESOLVED, but handles it only after the connect has timed out.
client: {connect_timeout: 2s}
faults:
  - {at: rdma_get_cm_event, side: client, delay_after: 3s}
steps:
  - open: {error: ETIMEDOUT}
