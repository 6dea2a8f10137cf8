version: 1
name: last-path-goes
description: With no path left, requests in flight fail. They do not wait for a reconnect.
client: {paths: 2, policy: round-robin}
steps:
  - open
  - application: {delay: 60s}
  - io: {count: 4, depth: 4, wait: false, errors: all}
  - disconnect: {path: 0}
  - expect: {link_downs: 0, inflight: 4}
  - disconnect: {path: 1}
  - wait_io
  - expect: {link_downs: 1, inflight: 0}
  - converge
