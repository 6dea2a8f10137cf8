version: 1
name: usr-len-underflow
description: >
  A client claims a user header that is longer than all it wrote.
steps:
  - scripted_client: {twists: [{set: write.header_length, to: 65535}], outcome: dropped}
