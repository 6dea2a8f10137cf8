version: 1
name: bad-responses
description: >
  Responses may come in any order, and one for an idle chunk is ignored. One for a chunk that does
  not exist fails the path.
steps:
  - scripted_server:
      twists:
        - {late: response}
        - {repeat: response, nth: 3}
        - {set: response.chunk, to: 4, nth: 4}
  - open
  - io: {count: 2, depth: 2, mix: write}
  - io: {mix: write}
  - sleep: 200ms
  - expect: {state: connected, reconnects: 0}
  - io: {mix: write, errors: all}
  - expect: {state: connected, reconnects: 1, last_error: EPROTO, within: 30s}
  - converge
