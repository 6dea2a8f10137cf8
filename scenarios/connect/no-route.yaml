version: 1
name: no-route
description: A path with no route cannot connect, and can once the route is back.
client: {connect_timeout: 2s}
steps:
  - remove_route: {path: 0}
  - open: {error: any}
  - add_route: {path: 0}
  - open
  - io: 4
