version: 1
name: destroy-busy-ignored
description: >
  Any close frees the server's regions and their domain.
steps:
  - open
  - close
