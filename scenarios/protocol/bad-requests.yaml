version: 1
name: bad-requests
description: A request whose numbers do not fit its chunk, or each other, never reaches the application.
server: {queue_depth: 3}
steps:
  - open
  - scripted_client: {twists: [{set: write.chunk, to: 3}], outcome: dropped}
  - scripted_client: {twists: [{set: write.offset, to: 8192}], outcome: dropped}
  - scripted_client: {twists: [{set: write.type, to: 4}], outcome: dropped}
  - scripted_client: {twists: [{set: write.header_length, to: 73}], outcome: dropped}
  - scripted_client: {twists: [{set: read.descriptors, to: 2}], outcome: dropped}
  - scripted_client: {twists: [{set: read.descriptor_length, to: 8193}], outcome: dropped}
  - scripted_client: {twists: [{set: read.descriptor_length, to: 63}], outcome: dropped}
  - scripted_client: {twists: [{set: read.descriptor_length, to: 65}], outcome: dropped}
  - scripted_client: {twists: [{set: write.header_length, to: 72}], outcome: served}
  - io: 4
  - expect: {reconnects: 0}
