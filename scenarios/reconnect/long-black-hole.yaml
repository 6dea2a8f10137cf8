version: 1
name: long-black-hole
description: >
  On iWARP a reconnect into a black hole sleeps inside rdma_connect for as long as TCP tries.
  Recovery and close both have to wait for it.
skip:
  rxe: it takes minutes of real time
  siw: it takes minutes of real time
client: {connect_timeout: 1s, heartbeat_interval: 1s}
server: {handshake_timeout: 4s}
steps:
  - open
  - blackhole: {path: 0}
  - sleep: 77s
  - converge
  - blackhole: {path: 0}
  - expect: {state: disconnected, within: 10s}
  - sleep: 1s
  - close
