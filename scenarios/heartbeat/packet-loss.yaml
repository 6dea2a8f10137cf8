version: 1
name: packet-loss
description: The transport makes up for a little loss, and the data is whole.
client: {paths: 2}
steps:
  - open
  - loss: {path: 0, percent: 3}
  - io: {count: 24, size: 4KiB, depth: 4}
  - heal: {path: 0}
