version: 1
name: hardware
description: >
  Hardware is gone at once. Nothing flushes and every call fails with EIO, so the requests are moved
  in software.
skip:
  rxe: a soft device stays usable until the program lets go of it
  siw: a soft device stays usable until the program lets go of it
client: {paths: 2, policy: round-robin}
steps:
  - open
  - io: {count: 64, size: 4KiB, depth: 4, wait: false}
  - remove_device: {path: 0, hardware: true}
  - wait_io
  - expect: {path: 0, state: disconnected, within: 1s}
  - converge
