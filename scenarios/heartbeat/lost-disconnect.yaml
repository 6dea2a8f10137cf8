version: 1
name: lost-disconnect
description: >
  The server never hears that the client has gone. Its own checks end the old path, and until then
  it refuses the new one.
skip:
  siw: a closing connection flushes both QPs, so the server always hears
  sim-siw: as on siw
server: {heartbeat_interval: 300ms}
steps:
  - open
  - inject: {at: DISCONNECTED, side: server, nth: 1..2, drop: true}
  - disconnect: {path: 0}
  - expect: {side: server, state: disconnected, within: 30s}
  - converge
