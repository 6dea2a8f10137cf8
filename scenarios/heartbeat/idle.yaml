version: 1
name: idle
description: Heartbeats alone keep a path up, for many more beats than its send queue has slots.
skip:
  rxe: it takes ten minutes of real time
  siw: it takes ten minutes of real time
steps:
  - open
  - sleep: 600s
  - expect: {state: connected, reconnects: 0}
  - io: 4
