version: 1
name: removal-event
description: DEVICE_REMOVAL in the middle of a connect is ENODEV, on whichever side gets it.
client: {io_connections: 2}
steps:
  - inject: {at: ROUTE_RESOLVED, side: client, nth: 2, become: DEVICE_REMOVAL}
  - open: {error: ENODEV}
  - expect: {side: server, state: disconnected, within: 10s}
  - inject: {at: ESTABLISHED, side: server, become: DEVICE_REMOVAL}
  - open: {error: any}
  - expect: {side: server, last_error: ENODEV, within: 10s}
  - converge
