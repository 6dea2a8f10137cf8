version: 1
name: established-error-dropped
description: >
  The server accepts with a wrong magic number. The caller must hear of it at once.
client: {connect_timeout: 5s}
steps:
  - scripted_server: {twists: [{set: accept.magic, to: 1}]}
  - open: {error: ECONNRESET}
