version: 1
name: late-beat
description: A beat that comes a little late is tolerated, after a reconnect too.
server: {heartbeat_interval: 300ms, heartbeat_misses: 10}
client: {heartbeat_interval: 300ms, heartbeat_misses: 10}
steps:
  - open
  - reconnect: {path: 0}
  - inject: {at: receive_completion, side: client, delay: 800ms}
  - sleep: 1500ms
  - expect: {state: connected, reconnects: 1}
