version: 1
name: link-bounce
description: The link goes down until the path has died, and comes back.
server: {heartbeat_interval: 300ms}
client: {heartbeat_interval: 300ms, connect_timeout: 2s}
steps:
  - open
  - link_down: {path: 0}
  - expect: {state: disconnected, within: 30s}
  - link_up: {path: 0}
  - converge
  - expect: {reconnects: 1..}
