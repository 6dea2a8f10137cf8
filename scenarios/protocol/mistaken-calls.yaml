version: 1
name: mistaken-calls
description: >
  Bad options and wrong calls are refused, and an application that throws or drops a request answers EIO.
steps:
  - probe: options
  - open
  - io: {count: 2, size: 4KiB, segments: 128, header: 4064}
  - probe: calls
  - application: {fail_requests: EIO, fail_by: throwing}
  - io: {count: 2, errors: all}
  - application: {fail_requests: EIO, fail_by: dropping}
  - io: {count: 2, errors: all}
  - converge
