version: 1
name: removal-event
description: >
  DEVICE_REMOVAL is ENODEV on whichever side gets it, in the middle of a connect or on a live path.
steps:
  - inject: {at: ROUTE_RESOLVED, side: client, nth: 2, become: DEVICE_REMOVAL}
  - open: {error: ENODEV}
  - expect: {side: server, state: disconnected, within: 10s}
  - open
  - inject: {at: receive_completion, side: server, raise: DEVICE_REMOVAL}
  - io: {errors: allowed}
  - expect: {side: server, last_error: ENODEV, within: 10s}
  - converge
