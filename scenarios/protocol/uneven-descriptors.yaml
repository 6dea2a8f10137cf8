version: 1
name: uneven-descriptors
description: Three descriptors cannot share out four chunks, even if their lengths add up. Two can.
steps:
  - scripted_server:
      twists:
        - {set: info_response.descriptors, to: 3}
        - {set: info_response.descriptors, to: 2, nth: 2}
  - open: {error: ECONNRESET}
  - open
  - io: {count: 8, depth: 4, mix: write}
