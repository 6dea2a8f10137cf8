version: 1
name: close-while-reconnecting
description: Close does not wait for a reconnect timer.
client: {reconnect_delay: 600s}
steps:
  - open
  - stop_server
  - expect: {state: disconnected, within: 10s}
  - close
