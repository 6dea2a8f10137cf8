version: 1
name: qp-destroyed-behind-cm
description: >
  Any close destroys QPs that the CM made.
steps:
  - open
  - close
