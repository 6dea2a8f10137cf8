#!/bin/bash
# A warning that the kernel logs during a run fails that run. Usage, in the guest: kernel_log_test.sh VERBSTORM
set -euo pipefail
: "${VERBSTORM_RXE_ADDR:?this test writes to the kernel log, so it runs only in the guest}"
work=$(mktemp -d)
# The writer is waited for, so that no later run in this guest hears from it.
trap 'touch "$work/done"; wait; rm -rf "$work"' EXIT
cd "$work"

until [ -e "$work/done" ]; do
  echo 'WARNING: written by a test' > /dev/kmsg
  sleep 0.2
done &

echo 'steps: [sleep: 2s]' > idle.yaml
status=0
"$1" run idle.yaml --backend rxe --json result.json || status=$?
[ "$status" = 1 ]
jq --exit-status '.results[0].findings | any(.kind == "kernel-log" and .message == "WARNING: written by a test")' \
  result.json
