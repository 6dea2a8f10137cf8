version: 1
name: client-device
description: >
  DEVICE_REMOVAL is the one event after which the client does not reconnect by itself. Its errno is
  ENODEV.
skip:
  siw: its QPs flush as the device goes, so the path may start to reconnect before it hears why
  sim-siw: as on siw
steps:
  - open
  - remove_device: {path: 0}
  - expect: {state: disconnected, link_downs: 1, within: 10s}
  - add_device: {path: 0}
  - sleep: 300ms
  - expect: {state: disconnected, reconnects: 0}
  - converge
