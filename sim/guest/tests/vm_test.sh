#!/bin/bash
# vm_test.sh VERBSTORM CASE: tries `verbstorm vm` from outside, as a user would.
# shellcheck disable=SC2016 # Quoted commands are for the guest's shell.
set -euo pipefail
verbstorm=$1
work=$(mktemp -d /tmp/verbstorm-test-XXXXXX)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
  echo "FAIL: $*" >&2
  exit 1
}

same() {
  [[ $1 == "$2" ]] || fail "got '$1', wanted '$2'"
}

# expect STATUS TEXT COMMAND...
expect() {
  local status=0 output
  output=$("${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && $output == *"$2"* ]] || fail "wanted exit $1 and '$2', got exit $status and: $output"
}

eventually() {
  for _ in {1..3000}; do
    "$@" && return
    sleep 0.1
  done
  fail "never true: $*"
}

gone() {
  [[ ! -e /proc/$1/exe ]]
}

children_of() {
  tr -d ' ' <"/proc/$1/task/$1/children"
}

vm() {
  "$verbstorm" vm "$@"
}

needs_guest() {
  "$verbstorm" doctor >doctor.txt && return
  cat doctor.txt
  [[ ${CI:-} != true ]] || fail "with CI=true, a test may not be skipped for want of a guest"
  exit 77
}

guest_setup() {
  "${verbstorm%/bin/*}/share/verbstorm/guest-setup" "$@"
}

case_passes_everything_through() {
  needs_guest
  mkdir 'a folder, with "quotes"' && cd 'a folder, with "quotes"'
  head -c 300000 /dev/urandom >input
  local status=0 arguments=('' 'two words' "it's" '"$HOME"' $'new\nline' '--out' '[a,b]' '*')
  SETTING=$'a "b"\n$c' vm -- sh -c 'cat; printf "<%s>" "$PWD" "$SETTING" "$@" >&2; exit 42' sh "${arguments[@]}" \
    <input >output 2>errors || status=$?
  same $status 42
  cmp input output
  same "$(<errors)" "$(printf '<%s>' "$PWD" $'a "b"\n$c' "${arguments[@]}")"
  expect 127 'cannot run no-such-program' vm -- no-such-program
  expect 139 '' vm -- sh -c 'kill -SEGV $$'
}

case_writes_only_where_allowed() {
  needs_guest
  echo original >file
  vm --out 'out, too/new' -- sh -ec '
    if touch new || (echo changed >file); then exit 1; fi
    mount -o remount,rw none "$PWD"
    if (echo changed >file); then exit 1; fi
    cp file "out, too/new/copy"
    echo private >"$PWD.scratch"
    sleep 1000 &'
  same "$(cat file 'out, too/new/copy')" $'original\noriginal'
  [[ ! -e new && ! -e $PWD.scratch ]] || fail "a write reached the host"
  expect 2 'cannot write to file/below' vm --out file/below -- true
}

case_leaves_no_process() {
  needs_guest
  set -m # Otherwise a background job ignores SIGINT.
  local signal qemu
  for signal in INT KILL; do
    "$verbstorm" vm -- sh -c 'trap "echo told" INT; echo started; while :; do sleep 1000 & wait; done' >"$signal.log" </dev/null &
    eventually grep -q started "$signal.log"
    qemu=$(children_of $!)
    [[ $(readlink "/proc/$qemu/exe") == *qemu* ]] || fail "no QEMU under $!"
    kill -"$signal" $!
    if [[ $signal == INT ]]; then
      eventually grep -q told INT.log
      kill -INT $!
    fi
    eventually gone "$qemu"
  done
}

case_panic_and_timeout_are_exit_3() {
  needs_guest
  expect 3 'Kernel panic - not syncing: sysrq' vm -- sh -c 'echo c >/proc/sysrq-trigger'
  expect 3 'did not finish within' vm --timeout 500ms -- sleep 1000
}

# Tracing is a patch too, so it is switched on with one CPU, and shown to see a patch.
case_patches_no_kernel_code_under_two_cpus() {
  needs_guest
  cat >lossy.yaml <<'END'
version: 1
name: lossy
steps:
  - open
  - loss: {path: 0, percent: 1}
  - io: {count: 8}
  - close
END
  VERBSTORM_ACCEL=tcg vm -- sh -ec '
    dmesg | grep -q "Brought up 1 node, 1 CPU"
    trace=/sys/kernel/tracing second=/sys/devices/system/cpu/cpu1/online
    mount -t tracefs none $trace
    echo 0 >$second
    echo "p:patch jump_label_update key=%di:symbol" >$trace/kprobe_events
    echo 1 >$trace/events/kprobes/enable
    echo 1 >/proc/sys/kernel/sched_schedstats
    echo 1 >$second
    for backend in rxe siw; do "$0" run lossy.yaml --backend $backend --out /run/out >&2; done
    grep -o "key=[a-z_]*" $trace/trace' "$verbstorm" >patched
  same "$(<patched)" key=sched_schedstats
}

case_says_why_there_is_no_guest() {
  mkdir tools
  ln -s "$(command -v bash)" "$(command -v uname)" "$(command -v realpath)" tools
  expect 77 'qemu-system-x86' env PATH="$PWD/tools" "$verbstorm" vm -- true
  expect 77 'MISSING  QEMU' env PATH="$PWD/tools" "$verbstorm" doctor
  local runner=${verbstorm%/bin/*}/libexec/verbstorm-guest-test
  expect 77 'qemu-system-x86' env PATH="$PWD/tools" CI= "$runner" true
  expect 3 'may not be skipped' env PATH="$PWD/tools" CI=true "$runner" true
  expect 2 'add --host' "$verbstorm" device remove no-such-device
}

# Debian's kernel stands in for the user's, laid out as a build tree leaves it.
make_own_kernel() {
  local image release
  image=$(guest_setup)
  release=$(basename "$image"/lib/modules/*)
  mkdir -p 'my linux'/{arch/x86/boot,include/config}
  cp "$image/vmlinuz" 'my linux/arch/x86/boot/bzImage'
  echo "$release" >'my linux/include/config/kernel.release'
  cp -rs "$image/lib/modules/$release"/{kernel,extra,modules.builtin*} 'my linux'
}

case_boots_own_kernel() {
  needs_guest
  make_own_kernel
  mkdir empty
  rm 'my linux/extra/siw.ko'
  export VERBSTORM_CACHE=$work/cache VERBSTORM_COLD_BOOT=1
  expect 2 'neither a built kernel tree' vm --kernel empty -- true
  vm --kernel 'my linux' -- sh -ec 'modprobe brd; test -b /dev/ram0; ls /sys/class/infiniband' >devices
  same "$(<devices)" $'rxe0\nspare0'
  find 'my linux' -name '9p.ko*' -delete
  expect 2 'lacks 9p' vm --kernel 'my linux' -- true
}

# Leaves out the saved boots, which other tests may be making and removing meanwhile.
copy_cache() {
  local image
  image=$(guest_setup)
  mkdir -p "cache/${image##*/}"
  cp -r "$image"/{checksums,initramfs,kernel,kit,lib,version,vmlinuz} "cache/${image##*/}"
  export VERBSTORM_CACHE=$work/cache
}

# Changes some bytes in the middle, and neither the size nor the time.
spoil() {
  touch -r "$1" stamp
  printf spoilt | dd of="$1" bs=1 seek=$(($(stat -c %s "$1") / 2)) conv=notrunc status=none
  touch -r stamp "$1"
}

case_notices_a_damaged_kernel() {
  needs_guest
  copy_cache
  local file
  expect 0 'ok       guest kernel   Linux' "$verbstorm" doctor
  for file in cache/*/{kernel,version,initramfs/*-siw.ko,lib/modules/*/extra/rnbd-client.ko}; do
    cp -p "$file" kept
    spoil "$file"
    expect 77 'is damaged' "$verbstorm" doctor
    rm "$file"
    expect 77 'is damaged' "$verbstorm" doctor
    mv kept "$file"
  done
  expect 0 'ok       guest kernel   Linux' "$verbstorm" doctor
  # With no archive to prepare it from, it gets as far as trying.
  spoil cache/*/kernel
  VERBSTORM_MIRROR=file://$work/nothing expect 77 $'is damaged\nguest-setup: preparing' vm -- true
}

case_prepares_a_damaged_kernel_again() {
  needs_guest
  make_own_kernel
  export VERBSTORM_CACHE=$work/cache
  local image
  image=$(guest_setup --kernel 'my linux')
  spoil "$image/kernel"
  expect 0 'is damaged' guest_setup --kernel 'my linux'
  cmp "$image/kernel" 'my linux/arch/x86/boot/bzImage'
}

# Root tries it as nobody, on copies that nobody can reach. A saved boot that is damaged must do no harm.
case_needs_no_root() {
  needs_guest
  local prefix=${verbstorm%/bin/*} become=()
  mkdir -p copy/{bin,lib/verbstorm,share/verbstorm} out
  cp "$verbstorm" copy/bin
  cp -a "$prefix"/lib/*.so* copy/lib
  cp "$prefix/lib/verbstorm/guest-agent" copy/lib/verbstorm
  cp "$prefix/share/verbstorm/guest-setup" copy/share/verbstorm
  copy_cache
  VERBSTORM_ACCEL=tcg vm -- true
  spoil cache/*/boot-*
  if [[ $EUID == 0 ]]; then
    chown -R nobody "$work"
    become=(setpriv --reuid nobody --regid nogroup --clear-groups)
  fi
  "${become[@]}" env -i PATH=/usr/bin:/bin LD_LIBRARY_PATH="$work/copy/lib" VERBSTORM_CACHE="$work/cache" \
    VERBSTORM_ACCEL=tcg copy/bin/verbstorm vm --out out -- sh -ec 'modprobe brd; ibv_devices >out/devices'
  grep -q rxe0 out/devices
  [[ $(stat -c %u out/devices) != 0 ]] || fail "the output belongs to root"
}

# A shell stands in for ctest, as the parent of the tests.
case_tests_share_a_boot() {
  needs_guest
  runner=${verbstorm%/bin/*}/libexec/verbstorm-guest-test bash -c '
    "$runner" sh -c "touch /dev/mark /tmp/mark; rdma link delete siw0"
    "$runner" sh -c "ls /dev/mark /tmp/mark /sys/class/infiniband/siw0/ports >second; exit 1"
    "$runner" sh -c "ls /dev/mark >third; echo c >/proc/sysrq-trigger"
    echo $? >panic
    "$runner" sh -c "echo started >fourth; sleep 1000"
    echo $? >last' </dev/null >log 2>&1 &
  eventually test -s fourth
  same "$(tr -d '\n' <second)" '/dev/mark/sys/class/infiniband/siw0/ports:1'
  same "$(cat third panic)" 3
  local qemu
  qemu=$(grep -lsa "path=${work}[,]" /proc/[0-9]*/cmdline | cut -d/ -f3) || true
  [[ $qemu ]] || fail "no QEMU writes to $work"
  kill -KILL $!
  eventually gone "$qemu"
}

# Each of two tests waits for the other, so they pass only if they run at once.
case_tests_run_side_by_side() {
  needs_guest
  runner=${verbstorm%/bin/*}/libexec/verbstorm-guest-test bash -ec '
    meet="touch /dev/\$0 \$0; until ls | grep -qx \$1; do sleep 0.1; done; test ! -e /dev/\$1"
    "$runner" sh -c "$meet" left right &
    "$runner" sh -c "$meet" right left
    wait $!
    "$runner" sh -c "test -e /dev/left || test -e /dev/right"
    exit' </dev/null
}

"case_$2"
