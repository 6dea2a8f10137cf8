version: 1
name: bad-info-requests
description: >
  An info request that is short, of another type, has no end to its name or comes before every
  connection costs the sender its path.
steps:
  - scripted_client: {twists: [{set: info_request.size, to: 271}], outcome: dropped}
  - scripted_client: {twists: [{set: info_request.type, to: 1}], outcome: dropped}
  - scripted_client: {twists: [{set: info_request.name_length, to: 255}], outcome: dropped}
  - scripted_client: {twists: [{omit: connect, nth: 2}], outcome: dropped}
  - expect: {side: server, link_ups: 0}
  - scripted_client: {twists: [{set: info_request.name_length, to: 254}], outcome: served}
