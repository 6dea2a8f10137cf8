version: 1
name: stale-requests
description: >
  A revoked key and an old sequence number each end the path. A header may end exactly with its chunk.
server: {always_invalidate: true}
steps:
  - scripted_client: {rounds: 2, outcome: served, twists: [{set: write.position, to: 8188}]}
  - scripted_client: {outcome: dropped, twists: [{set: write.position, to: 8189}]}
  - scripted_client: {rounds: 2, outcome: dropped, twists: [{set: write.stale_key, nth: 2, to: 1}]}
  - scripted_client:
      rounds: 2
      outcome: dropped
      twists:
        - {set: connect.extensions, to: 2}
        - {set: connect.extensions, nth: 2, to: 2}
        - {set: write.sequence, nth: 2, to: 0}
