version: 1
name: one-writer
description: >
  A file has one writer under any name, and a second only for migration.
service: rnbd
clients: 3
steps:
  - open: {device: small}
  - open: {client: 1, device: alias, error: EPERM}
  - open: {client: 1, device: alias, access: migration}
  - open: {client: 2, device: /small, access: migration, error: EPERM}
  - open: {client: 2, device: /small, access: read-only}
  - io: {client: 1, mix: write, at: 4096}
  - io: {client: 2, mix: read, at: 4096}
  - io: {client: 2, mix: write, at: 4096, errors: all}
  - io: {mix: read, at: 4608, errors: all}
