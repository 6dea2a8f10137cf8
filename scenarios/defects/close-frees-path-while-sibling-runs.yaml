version: 1
name: close-frees-path-while-sibling-runs
description: >
  Both paths have requests in flight at the close, so each looks for another to take them.
client: {paths: 2, policy: round-robin}
steps:
  - open
  - application: {delay: 2s}
  - io: {count: 4, depth: 4, wait: false, errors: allowed}
  - close
