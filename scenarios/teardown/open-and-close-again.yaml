version: 1
name: open-and-close-again
description: Each session leaves the server as it found it.
steps:
  - repeat:
      times: 5
      steps: [open, io: 2, close]
  - expect: {side: server, link_ups: 5, link_downs: 5, within: 10s}
