version: 1
name: late-address
description: >
  ADDR_RESOLVED is held back until the connect has timed out and is being torn down. It must build
  nothing.
client: {connect_timeout: 2s}
faults:
  - {at: ADDR_RESOLVED, side: client, nth: 2, hold: {until: ibv_dealloc_pd, limit: 10s}}
steps:
  - open: {error: ETIMEDOUT}
  - open
  - io: 4
