version: 1
name: request-shapes
description: >
  Empty, odd and largest requests, in pieces and from registered memory. One byte more than fits is
  refused.
server: {chunk_size: 16KiB}
steps:
  - open
  - io: {count: 4, size: 0}
  - io: {count: 4, size: 1}
  - io: {count: 4, size: 4093, segments: 7}
  - io: {count: 4, size: 12KiB, zero_copy: true}
  - io: {count: 4, size: 12KiB, segments: 3, zero_copy: true}
  - io: {count: 2, size: 12289, errors: all}
  - expect: {reconnects: 0}
