# Frozen: a finding as version 1 saves it.
version: 1
name: finding
seed: 7
lenient: true
steps:
  - open
  - reconnect: {path: 3}
replay:
  build: 0123abcd
  defect: some-defect
  strategy: pct
  trace_hash: 0xfedcba9876543210
  kind: use-after-destroy
  message: "rdma_create_qp used pd#1"
  choices: "1 2 3"
