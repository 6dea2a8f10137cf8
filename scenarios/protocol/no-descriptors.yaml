version: 1
name: no-descriptors
description: An info response with no descriptors is refused before anything is divided by their count.
steps:
  - scripted_server: {twists: [{set: info_response.descriptors, to: 0}]}
  - open: {error: ECONNRESET}
  - open
