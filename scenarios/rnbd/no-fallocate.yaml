version: 1
name: no-fallocate
description: >
  On a file system without fallocate, the server zeroes a range by writing, and reports that write's failure.
service: rnbd
steps:
  - open
  - disk: {no_fallocate: true}
  - io: {size: 1024, at: 0, mix: write}
  - io: {size: 1024, at: 0, mix: write-zeroes}
  - io: {size: 1024, at: 0, mix: read}
  - disk: {no_fallocate: true, call: write, fail: ENOSPC}
  - io: {size: 1024, at: 0, mix: write-zeroes, errors: all}
