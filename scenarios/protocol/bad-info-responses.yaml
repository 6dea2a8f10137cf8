version: 1
name: bad-info-responses
description: >
  An info response that is short, of another type, or whose memory does not add up is refused. With
  none, the open times out.
client: {connect_timeout: 2s}
steps:
  - scripted_server:
      twists:
        - {set: info_response.size, to: 23}
        - {set: info_response.type, to: 0, nth: 2}
        - {set: info_response.descriptor_length, to: 8192, nth: 3}
        - {omit: info_response, nth: 4}
  - repeat: {times: 3, steps: [open: {error: ECONNRESET}]}
  - open: {error: ETIMEDOUT}
  - open
