version: 1
name: failed-add
description: A path that cannot be added is discarded, and the session goes on.
client: {paths: 2}
steps:
  - open: {paths: 1}
  - inject: {at: ROUTE_RESOLVED, side: client, path: 1, become: ROUTE_ERROR}
  - add_path: {path: 1, error: EHOSTUNREACH}
  - reconnect: {path: 1, error: ENOENT}
  - io: 4
  - add_path: {path: 1}
