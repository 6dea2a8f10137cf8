#!/bin/bash
# bugs_test.sh BUILD_FOLDER NAME: with no hint, the search finds the bug that the head of NAME.c describes, and
# the finding replays. The mended twin passes the faults that show the bug, and a search of its own.
set -euo pipefail

BACKEND=sim
program=$2
head=$(sed '/\*\//q' "$(dirname "$0")/$program.c")
source "$(dirname "$0")/../test_helpers.sh"

exits 1 --fuzz --shrink-runs 20 -- "$program" bug 10.64.0.1
finds "$(sed -n 's/^ \* Finding: //p' <<<"$head")"
replays 1 "$(saved)"

mapfile -t faults < <(sed -n 's/^ \* Shown by: /--fault\n/p' <<<"$head")
exits 0 "${faults[@]}" -- "$program" mended 10.64.0.1
exits 0 --fuzz --runs 150 -- "$program" mended 10.64.0.1
says '150 runs in'
