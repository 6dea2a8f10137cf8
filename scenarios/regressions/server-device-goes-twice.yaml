version: 1
name: server-device-goes-twice
description: >
  A device that has come back is removed again. librdmacm 44 once lost all its devices here, and then
  blocked every rdma_create_id in the process.
client: {reconnect_delay: 50ms}
steps:
  - open
  - remove_device: {side: server}
  - expect: {path: 0, state: disconnected, within: 20s}
  - add_device: {side: server}
  - expect: {path: 0, state: connected, within: 20s}
  - io
  - remove_device: {side: server}
  - expect: {path: 0, state: disconnected, within: 20s}
  - sleep: 1s
  - add_device: {side: server}
  - expect: {path: 0, state: connected, within: 20s}
  - io
