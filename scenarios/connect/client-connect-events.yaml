version: 1
name: client-connect-events
description: Each event that can take the place of ESTABLISHED on the client fails the open with ECONNRESET.
steps:
  - inject: {at: ESTABLISHED, side: client, become: REJECTED}
  - open: {error: ECONNRESET}
  - inject: {at: ESTABLISHED, side: client, become: UNREACHABLE}
  - open: {error: ECONNRESET}
  - inject: {at: ESTABLISHED, side: client, nth: 2, become: CONNECT_ERROR}
  - open: {error: ECONNRESET}
  - inject: {at: ESTABLISHED, side: client, become: DISCONNECTED}
  - open: {error: ECONNRESET}
  - inject: {at: ADDR_RESOLVED, side: client, become: ADDR_CHANGE}
  - open: {error: ECONNRESET}
  - open
  - io: 4
