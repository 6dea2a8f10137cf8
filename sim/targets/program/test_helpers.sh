# shellcheck shell=bash disable=SC2034 # The tests use the variables.
# Sourced by the tests of `verbstorm exec`, whose first argument is the build folder. BACKEND chooses one.

PATH=$1/bin:$1/tests/planted:$PATH
root=$(cd "$(dirname "$0")/../../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit

fail() {
  cat log
  echo "FAILED: $*"
  exit 1
}

# exits STATUS ARGUMENT...
exits() {
  local wanted=$1 status=0
  shift
  echo "verbstorm exec $*"
  verbstorm exec ${BACKEND:+--backend "$BACKEND"} --json result.json "$@" >log 2>&1 || status=$?
  ((status == wanted)) || fail "exit status $status, not $wanted"
}

# The report wraps its lines.
says() { tr -s '\n ' ' ' <log | grep -qE -- "$1" || fail "nothing matches: $1"; }
json() { jq -e "$1" result.json >/dev/null || fail "not true of the result: $1"; }
finds() { json "[.results[].findings[].kind] | index(\"$1\")"; }
warns() { json "[.results[].warnings[].kind] == [\"$1\"]"; }
finds_nothing() { json '[.results[] | .findings[], .warnings[]] == []'; }
fired() { json ".results[0].faults_fired == $1"; }

# replays STATUS ARGUMENT...
replays() {
  local wanted=$1 status=0
  shift
  verbstorm replay --out again --json again.json "$@" >log 2>&1 || status=$?
  ((status == wanted)) || fail "replay: exit status $status, not $wanted"
}
saved() { jq -r '[.results[].replay | values][0]' result.json; }
