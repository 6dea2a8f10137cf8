version: 1
name: inflight-count-policy-switch
description: >
  The policy changes between a request's submission and its completion.
client: {policy: min-inflight}
steps:
  - open
  - application: {delay: 1s}
  - io: {count: 2, depth: 2, wait: false}
  - policy: round-robin
  - wait_io
  - expect: {inflight: 0, within: 1s}
  - close
