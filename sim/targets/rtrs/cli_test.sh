#!/bin/bash
# `verbstorm run` and `sweep` as a user meets them. Usage: cli_test.sh VERBSTORM [SANITIZER]
set -euo pipefail
verbstorm=$1
sanitizer=${2:-}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# expect STATUS PATTERN ARGUMENT...
expect() {
  local wanted=$1 pattern=$2 status=0
  shift 2
  "$verbstorm" "$@" > log 2>&1 || status=$?
  if [ "$status" != "$wanted" ] || ! grep -Eq -- "$pattern" log; then
    echo "verbstorm $* exited $status, not $wanted with '$pattern':"
    cat log
    exit 1
  fi
}

mkdir -p 'my files/deeper' 'my files/.hidden' empty
echo 'steps: [open, io]' | tee 'my files/a b.yaml' > 'my files/deeper/c.YML'
echo 'not a scenario' | tee 'my files/notes.txt' > 'my files/.hidden/d.yaml'
expect 0 '^2 passed' run 'my files'
expect 2 'holds no .yaml file' run empty
expect 2 'cannot read missing.yaml' run missing.yaml

expect 2 'no command "rnu".* run,' rnu x
echo 'steps: [sleep: "1,5s"]' > x.yaml
expect 2 'with a point' run x.yaml
echo 'steps: [loss: {percent: 5%}]' > x.yaml
expect 2 'leave out the %' run x.yaml

# Each wrong file is named, and the good one is not run.
echo 'steps: [opne]' > x.yaml
echo 'version: 2' > y.yaml
expect 2 "x.yaml:1:9: .*'open'" run 'my files' x.yaml y.yaml
grep -q 'y.yaml:1:10: .*version 2' log
if grep -q PASS log; then exit 1; fi

printf 'skip: {sim: it needs a cable}\nsteps: [open]\n' > skipped.yaml
expect 77 'it needs a cable' run skipped.yaml
echo 'steps: [io]' > failing.yaml
expect 1 'rerun: verbstorm run failing.yaml' run failing.yaml
grep -q ENOTCONN out/report.html
expect 0 PASS run 'my files/a b.yaml'
if grep -q ENOTCONN out/report.html; then exit 1; fi
expect 2 'would replace failing.yaml' run --junit failing.yaml skipped.yaml
grep -q steps failing.yaml
expect 0 PASS run 'my files' --out 'my files/deeper'
[ "$(grep -c PASS log)" = 1 ]
expect 1 'ENOTCONN' sweep failing.yaml
if grep -q swept log; then exit 1; fi
echo 'steps: [stop_server]' > short.yaml
expect 0 'swept [1-9][0-9]* faults: every one fired' sweep short.yaml

# A sanitizer reserves more address space than any cap allows.
[ -n "$sanitizer" ] || ulimit -v 262144
expect 2 'larger than 1 MiB' run /dev/zero
for piece in '[' '{a: ' '- ' 'a,' '? ' '&a '; do
  awk -v piece="$piece" 'BEGIN {
    printf "steps:\n  %s", piece == "a," ? "[" : ""
    for (n = 0; n < 1000000; n += length(piece)) printf "%s", piece
  }' > large.yaml
  expect 2 '^verbstorm: large.yaml:[0-9]+:[0-9]+: ' run large.yaml
done
