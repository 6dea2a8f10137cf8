version: 1
name: jitter
description: Paths that lose their server together come back spread over a quarter of the delay.
skip:
  rxe: takes over a minute
  siw: takes over a minute
client: {paths: 8, reconnect_delay: 60s}
steps:
  - open
  - start_server
  - sleep: 59s
  - expect: {reconnects: 0}
  - sleep: 2s
  - expect: {reconnects: 0..6}
  - expect: {reconnects: 8, within: 20s}
