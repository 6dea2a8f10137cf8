version: 1
name: slow-application
description: >
  A request has no timeout. The application sits on one for longer than a silent path would live,
  and the heartbeats go on.
server: {heartbeat_interval: 300ms}
client: {heartbeat_interval: 300ms}
steps:
  - open
  - application: {delay: 2500ms}
  - io: {count: 2, depth: 2}
  - expect: {state: connected, reconnects: 0}
