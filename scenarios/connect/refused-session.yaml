version: 1
name: refused-session
description: >
  The application refuses the session. That errno never reaches the wire, so the client sees a
  disconnect.
steps:
  - application: {refuse_sessions: EACCES}
  - open: {error: ECONNRESET}
  - expect: {side: server, last_error: EACCES, link_ups: 0, within: 10s}
  - application
  - open
  - io: 4
