version: 1
name: odd-disk-errors
description: >
  Errnos that mean something else to RNBD come from the disk, and two closes race over a failing sync.
service: rnbd
steps:
  - disk: {call: open, fail: EAGAIN}
  - start_server
  - disk: {call: open, fail: EXDEV}
  - open: {error: EACCES}
  - open
  - io: {mix: write}
  - disk: {call: sync, fail: EIO}
  - parallel: [close, close]
  - open
  - disk: {call: write, fail: ENOTCONN}
  - io: {count: 2, mix: write, errors: allowed}
  - converge
