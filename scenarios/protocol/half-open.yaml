version: 1
name: half-open
description: A client that connects and then says nothing is dropped at the handshake timeout.
server: {handshake_timeout: 1s}
faults:
  - {at: ibv_post_send, side: client, delay: 2s}
steps:
  - open: {error: any}
  - expect: {side: server, last_error: ETIMEDOUT, link_ups: 0}
