version: 1
name: lost-event
description: An event that never arrives leaves only the timeout.
client: {connect_timeout: 2s}
faults:
  - {at: ROUTE_RESOLVED, side: client, drop: true}
steps:
  - open: {error: ETIMEDOUT}
  - open
  - io: 4
