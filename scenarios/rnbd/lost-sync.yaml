version: 1
name: lost-sync
description: >
  After one failed fdatasync no flush succeeds, across a reopen too, until the server is restarted.
service: rnbd
steps:
  - open
  - io: {mix: write}
  - disk: {call: sync, fail: EIO}
  - io: {count: 2, mix: flush, errors: all}
  - close
  - open
  - io: {mix: durable_write, errors: all}
  - close
  - start_server
  - open
  - io: {mix: durable_write}
