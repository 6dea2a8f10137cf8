version: 1
name: limits-and-names
description: >
  A second client is refused at the limit on sessions, and under a name that the first has.
clients: 2
server: {max_sessions: 1}
steps:
  - open: {name: taken}
  - open: {client: 1, error: ENOSPC}
  - close
  - start_server: {max_sessions: 0}
  - open: {name: taken}
  - open: {client: 1, name: taken, error: ECONNRESET}
  - open: {client: 1}
  - io: {client: 1, count: 4}
