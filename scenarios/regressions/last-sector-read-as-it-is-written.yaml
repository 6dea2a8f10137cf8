version: 1
name: last-sector-read-as-it-is-written
description: >
  A file ends inside its last sector. A write fills that sector just after a slow read has met the file's end.
  The read must bring the old sector or the new one, and not a part of each.
service: rnbd
steps:
  - open: {device: small}
  - disk: {call: read, delay: 10ms}
  - io: {size: 1024, at: 3584, mix: read, wait: false}
  - sleep: 15ms
  - io: {size: 512, at: 4096, mix: write}
  - wait_io
