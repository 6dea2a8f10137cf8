version: 1
name: bad-connect-requests
description: >
  The server rejects each kind of wrong connect request, and a session beside them notices nothing.
steps:
  - open
  - scripted_client: {outcome: served}
  - scripted_client: {twists: [{set: connect.magic, to: 0}], outcome: rejected}
  - scripted_client: {twists: [{set: connect.version, to: 0x0300}], outcome: rejected}
  - scripted_client: {twists: [{set: connect.connections, to: 4097}], outcome: rejected}
  - scripted_client: {twists: [{set: connect.cid, to: 2}], outcome: rejected}
  - scripted_client: {twists: [{set: connect.first, to: 0}], outcome: rejected}
  - scripted_client: {twists: [{set: connect.connections, to: 3, nth: 2}], outcome: rejected}
  - scripted_client: {twists: [{repeat: connect}], outcome: rejected}
  - io: 4
  - expect: {reconnects: 0}
