version: 1
name: policy-switch-under-load
description: The policy changes while requests are in flight, and the counts still come back to zero.
client: {paths: 2}
steps:
  - open
  - application: {delay: 5ms}
  - io: {count: 48, depth: 4, wait: false}
  - repeat:
      times: 3
      steps: [policy: round-robin, sleep: 4ms, policy: min-latency, sleep: 4ms, policy: min-inflight, sleep: 4ms]
  - wait_io
  - expect: {inflight: 0}
