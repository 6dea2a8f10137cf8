version: 1
name: stall-delays-only-its-own
description: >
  A write is stuck on the server when its path goes. Its resend waits for it, but other requests on the
  surviving path do not, and nor does another client.
client: {paths: 2}
steps:
  - open
  - application: {delay: 1min}
  - io: {size: 1024, mix: write, wait: false}
  - expect: {side: server, inflight: 1, within: 5s}
  - sleep: 200ms
  - application: {delay: 1ms}
  - scripted_client: {outcome: served}
  - disconnect: 0
  - io: 4
  - expect: {path: 1, failovers: 1, inflight: 1}
  - application
  - wait_io
