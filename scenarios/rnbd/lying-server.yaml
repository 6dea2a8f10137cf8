version: 1
name: lying-server
description: >
  The client refuses a device whose server says what cannot be, and opens it once the server is sound.
service: rnbd
server: {lie: odd_blocks}
steps:
  - open: {error: EPROTO}
  - start_server: {lie: info_type}
  - open: {error: EPROTO}
  - start_server: {lie: huge_blocks}
  - open: {error: EMSGSIZE}
  - converge
