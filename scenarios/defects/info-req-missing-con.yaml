version: 1
name: info-req-missing-con
description: >
  A client announces more connections than it opens, and sends its info request.
steps:
  - scripted_client: {twists: [{omit: connect, nth: 2}], outcome: dropped}
