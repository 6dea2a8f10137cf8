version: 1
name: read-header-reread
description: >
  While a slow read is being served, its client makes the buffer in its header longer than all the chunks.
steps:
  - application: {delay: 1s}
  - scripted_client: {twists: [{rewrite: read.descriptor_length, to: 1000000}]}
