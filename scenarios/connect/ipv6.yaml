version: 1
name: ipv6
description: Two paths over IPv6.
client: {ipv6: true, paths: 2, policy: round-robin}
steps:
  - open
  - io: {count: 8, size: 4KiB}
  - expect: {state: connected, reads: 4, writes: 4}
