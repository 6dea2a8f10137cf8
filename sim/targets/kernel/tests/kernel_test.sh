#!/bin/bash
# Usage: kernel_test.sh BUILD_FOLDER CASE. Each case starts guests of its own.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
build=$1
# shellcheck source=../../program/test_helpers.sh
source "$here/../../program/test_helpers.sh"

# gives STATUS SUBCOMMAND ARGUMENT...
gives() {
  local wanted=$1 status=0
  shift
  echo "verbstorm $*"
  verbstorm "$@" --json result.json >log 2>&1 || status=$?
  ((status == wanted)) || fail "exit status $status, not $wanted"
}

first_is() { json ".results[0].findings[0].kind == \"$1\""; }
tells() { grep -qE -- "$1" out/*/story.txt || fail "no line of the story matches: $1"; }

# planted STATUS BUG ARGUMENT...
planted() {
  sed "s/bug=none/bug=$2/" "$here/planted/target.yaml" >planted.yaml
  gives "$1" kernel planted.yaml --module "$here/planted" "${@:3}"
}

# The patch is made here, so that none of the kernel's code has to be kept. patch_of FILE SED_SCRIPT
patch_of() {
  mkdir -p a b
  tar -xf "$image/kit/source.tar.zst" -C a "$1"
  cp -r a/. b
  sed -Ei "$2" "b/$1"
  ! diff -u "a/$1" "b/$1"
}

case_rnbd() {
  gives 0 kernel rnbd --trace
  tells 'rdma_create_qp id#[0-9]+ pd#1 cq#1 = qp#1 \(rtrs\.c:[0-9]+\)'
  tells 'ip:[0-9.]+@ip:[0-9.]+ is (connected|gone)'
  tells 'rnbd_client .* Device mapped'
  gives 1 kernel rnbd --fault at=ib_create_srq,fail=ENOMEM
  first_is unfired-fault
}

case_nvme() {
  gives 0 kernel nvme --fault at=ESTABLISHED,side=client,nth=2,become=REJECTED --trace
  tells 'ESTABLISHED .* becomes REJECTED'
  tells 'connect failed'
  tells '-- recover'
}

case_faults_on_the_data_path() {
  gives 0 kernel rnbd --trace --steps connect,io,io,disconnect \
    --fault at=receive_completion,side=client,step=io,become=LOC_PROT_ERR \
    --fault at=rdma_destroy_qp,since=fault,hold=rdma_destroy_id,limit=1s
  tells 'receive_completion qp#.* becomes LOC_PROT_ERR'
  tells 'rdma_destroy_qp .* held until rdma_destroy_id'
  # The request is lost, and no error says so. That is the fault's doing, and no hang.
  gives 0 kernel rnbd --steps connect,io --fault at=ib_post_send,side=server,step=io,fail=ENOMEM
  fired 1
}

case_cq_qp_race() {
  local shrunk=(--steps connect --fault 'at=ib_cq_pool_get,module=rtrs_core,side=client,hold=timeout')
  gives 1 kernel rnbd "${shrunk[@]}" --defect cq-qp-create-destroy-race
  json '.results[0].findings | any(.kind == "crash" or .kind == "memory-error")'
  tells 'timed out after 30s \(rtrs-clt\.c:[0-9]+\)'
  tells 'rtrs/rtrs\.c:[0-9]+  (rtrs_cq_qp_create|create_cq|create_qp)'
  gives 0 kernel rnbd "${shrunk[@]}"
  fired 1
}

case_route_fail_double_destroy() {
  local shrunk=(--steps connect --fault 'at=rdma_resolve_route,nth=2,fail=ENETUNREACH')
  gives 1 kernel rnbd "${shrunk[@]}" --defect route-fail-double-destroy
  first_is destroy-order
  gives 0 kernel rnbd "${shrunk[@]}"
  fired 1
}

case_qp_destroyed_behind_cm() {
  gives 1 kernel smb-direct --steps connect --defect qp-destroyed-behind-cm --fuzz --runs 1
  jq -e '.findings[0] | .kind == "dangling-qp" and .reproduced and (.location | test("transport_rdma.c"))' out/campaign.json
  gives 0 kernel smb-direct --steps connect,io,disconnect
}

case_crashes() {
  local fault=(--fault 'at=ib_alloc_pd,fail=ENOMEM') line
  planted 0 none "${fault[@]}"
  planted 1 panic "${fault[@]}"
  first_is crash
  line=$(grep -n 'The planted crash' "$here/planted/planted.c" | cut -d: -f1)
  says "NULL pointer dereference.* planted\.c:$line"
  tells 'ib_alloc_pd .*fault: fails with ENOMEM'
  tells 'vfs_write\+0x[0-9a-f]+ \[vmlinux\]'
  planted 1 warning "${fault[@]}"
  first_is kernel-log
  planted 1 write-after-free "${fault[@]}"
  first_is memory-error
}

case_lifetimes() {
  local kind
  for kind in leak double-destroy use-after-destroy; do
    planted 1 "$kind" --fault at=ib_alloc_pd,fail=ENOMEM
    first_is "$kind"
    says 'id#1 .*planted\.c:[0-9]+'
  done
}

case_stuck_task() {
  planted 1 stuck --fault at=ib_alloc_pd,fail=ENOMEM
  first_is hang
  says 'stuck in after_failure'
}

case_no_recovery() {
  planted 1 no-recovery --fault at=ib_alloc_pd,fail=ENOMEM
  first_is no-recovery
  says 'the first fault struck at planted\.c:[0-9]+ connect_to'
}

case_will_not_unload() {
  planted 1 pinned --fault at=ib_alloc_pd,fail=ENOMEM
  first_is will-not-unload
}

case_a_long_hold_is_no_hang() {
  planted 0 none --fault at=ib_alloc_pd,delay=150s
  fired 1
}

case_sweep_goes_on_after_a_panic() {
  planted 1 panic --sweep --steps connect,disconnect --jobs 2
  json '[.results[] | select(.verdict == "fail") | .scenario | test("at=ib_alloc_pd")] | length == 2 and all'
  json '[.results[] | select(.verdict == "pass") | .scenario] | any(test("signal=true")) and any(test("hold=timeout"))
        and any(test("DEVICE_REMOVAL")) and any(test("network=down")) and any(test("ADDR_ERROR and .*since=fault"))'
  jq -e '.findings | length == 1 and .[0].reproduced' out/campaign.json
}

case_fuzz_and_replay() {
  planted 1 panic --fuzz --max-failures 1 --shrink-runs 0
  jq -e '.findings[0] | .kind == "crash" and .reproduced' out/campaign.json
  local rerun file
  rerun=$(sed -n 's/^  rerun: //p' log)
  file=$(saved)
  ! sh -c "$rerun --out again" >log 2>&1 || fail "the printed command passed"
  says 'NULL pointer'
  rm planted.yaml
  replays 1 "$file"
  says 'NULL pointer'
}

case_patch() {
  # Every request lands on the first sectors. The patch is saved as on Windows.
  patch_of drivers/block/rnbd/rnbd-srv.c 's/(bi_sector = ).*;/\10;/' | sed 's/$/\r/' >wrong.patch
  gives 1 kernel rnbd --patch wrong.patch --steps connect,io
  first_is wrong-data
  cat >io.yaml <<<'{server: {implementation: kernel, queue_depth: 8, chunk_size: 16KiB}, steps: [open, io: {count: 4, depth: 4, size: 8KiB, mix: write}, io: {count: 4, depth: 4, size: 8KiB, mix: read}]}'
  gives 1 run io.yaml --backend rxe --patch wrong.patch
  first_is wrong-data
  gives 2 kernel nvme --patch wrong.patch
  says 'changes none of the modules'
}

case_a_path_must_come_back_by_itself() {
  local fault=(--steps 'connect,io,disconnect' --fault 'at=receive_completion,side=client,step=io,become=LOC_PROT_ERR')
  patch_of drivers/infiniband/ulp/rtrs/rtrs-clt.c '/reconnect_attempts\+\+/a return;' >lazy.patch
  gives 1 kernel rnbd --patch lazy.patch "${fault[@]}"
  first_is no-recovery
  says 'by itself'
}

case_what_is_slow_or_interrupted_is_no_finding() {
  # It comes up a second after it has connected.
  # shellcheck disable=SC2016 # The guest's shell expands it.
  sed 's|^connect: .*|&; (sleep 1; touch "$VERBSTORM_SCRATCH/up") \&|; s|^disconnect: |&rm -f "$VERBSTORM_SCRATCH/up"; |
       s|^is_up: .*|is_up: test -e "$VERBSTORM_SCRATCH/up"|' "$here/planted/target.yaml" >slow.yaml
  gives 0 kernel slow.yaml --module "$here/planted" --fault at=ib_alloc_pd,fail=ENOMEM
  gives 0 kernel rnbd --steps connect,reconnect --fault at=alloc,in=process_msg_open,step=reconnect,fail=ENOMEM
  # The command dies when it has closed both paths, and before it opens them again.
  gives 0 kernel rnbd --steps connect,reconnect --fault at=rdma_destroy_id,side=client,path=1,step=reconnect,signal=true
}

case_built_module() {
  local tree
  tree=$("$build/share/verbstorm/kernel/kernel-modules" "$image" --module "$here/planted" planted)
  xz <"$tree/debug/planted" >planted.ko.xz
  sed s/bug=none/bug=warning/ "$here/planted/target.yaml" >planted.yaml
  gives 1 kernel planted.yaml --module planted.ko.xz --fault at=ib_alloc_pd,fail=ENOMEM
  first_is kernel-log
  gives 2 kernel nvme --module planted.ko.xz
  says 'planted is none of the modules that are loaded'
}

case_scenario_story() {
  patch_of drivers/block/rnbd/rnbd-srv.c '/Opened device/i WARN_ON(1);' >warn.patch
  cat >late.yaml <<<'{server: {implementation: kernel, queue_depth: 8}, client: {implementation: kernel}, steps: [sleep: 1s, open, sleep: 3s, close]}'
  gives 1 run late.yaml --backend rxe --patch warn.patch
  first_is kernel-log
  says 'rnbd-srv\.c:[0-9]+'
  tells 'kernel: .*rdma_accept id#'
  tells 'kernel  .* is connected'
  # The warning lies between the step that caused it and the next.
  grep -oE -e '-- (open|sleep: 3s)' -e 'kernel  +WARNING: CPU' <(sed -n '/^trace$/,$p' out/late/story.txt) | cut -c1-6 | xargs >order
  [[ $(<order) == '-- ope kernel -- sle' ]] || fail "the order is $(<order)"
  tells '^error \[kernel-log\] at'
}

case_scenario_panic() {
  patch_of drivers/infiniband/ulp/rtrs/rtrs-clt.c '/= process_info_rsp\(/i BUG();' >panic.patch
  cat >first.yaml <<<'{server: {queue_depth: 8}, client: {implementation: kernel}, steps: [open]}'
  cat >second.yaml <<<'steps: [open]'
  gives 1 run first.yaml second.yaml --backend rxe --patch panic.patch
  first_is kernel-log
  json '[.results[].verdict] == ["fail", "error"]'
  says 'rtrs-clt\.c:[0-9]+ rtrs_clt_info_rsp_done'
  tells '-- open'
  tells 'rdma_connect id#1'
}

case_own_kernel() {
  local release tree=$PWD/own
  release=$(ls "$image/lib/modules")
  mkdir -p own/boot own/lib/modules
  cp "$image/vmlinuz" "own/boot/vmlinuz-$release"
  cp -as "$image/lib/modules/$release" own/lib/modules
  export VERBSTORM_CACHE=$PWD/cache
  gives 2 kernel nvme --kernel own
  says 'no build tree'
  tar -xf "$image/kit/headers.tar.zst" -C own
  sed -i "s|/usr/src/|$tree/usr/src/|" "own/usr/src/linux-headers-$release/Makefile"
  ln -s "$tree/usr/src/linux-headers-$release" "own/lib/modules/$release/build"
  # These are Debian's own builds, which have no source lines.
  gives 0 kernel nvme --kernel own --steps connect,io --fault at=ib_cq_pool_get,module=nvmet_rdma,fail=ENOMEM --trace
  tells 'ib_cq_pool_get \(nvmet_rdma_[a-z_]+\) .*fails with ENOMEM'
}

case_refusals() {
  gives 2 kernel rnbd --defect none-such
  says 'cq-qp-create-destroy-race'
  gives 2 kernel rnbd --defect qp-destroyed-behind-cm
  says 'changes none of the modules'
  gives 2 kernel rndb
  says 'nvme, rnbd, smb-direct'
  gives 2 kernel rnbd --fault at=alloc,module=cifs,fail=ENOMEM
  says 'rtrs_core'
  echo hello >not.patch
  gives 2 kernel rnbd --patch not.patch
  says 'not.patch is no patch'
  gives 2 kernel rnbd --module not.patch
  says 'not a kernel module'
  printf -- '--- a/mm/new.c\n+++ b/mm/new.c\n@@ -1 +1 @@\n-one\n+two\n' >outside.patch
  gives 2 kernel rnbd --patch outside.patch
  says 'touches mm/new.c.* drivers/block/rnbd'
  sed 's|mm/new.c|drivers/block/rnbd/rnbd-srv.c|' outside.patch >stale.patch
  gives 2 kernel rnbd --patch stale.patch
  says 'stale.patch does not apply'
  patch_of drivers/block/rnbd/rnbd-srv.c '/Opened device/i nonsense();' >broken.patch
  gives 2 kernel rnbd --patch broken.patch
  says 'do not build.*nonsense'
  gives 2 kernel rnbd --module "$image"/initramfs/*-rdma_cm.ko
  says 'loads rdma_cm as it boots'
  echo '{client: {implementation: kernel}, steps: [open]}' >client.yaml
  gives 2 run client.yaml --backend rxe --patch broken.patch
  says 'changes none of the modules'
  echo 'steps: [open]' >ours.yaml
  gives 2 run ours.yaml --backend rxe --patch broken.patch
  says 'implementation: kernel'
  sed 's/^connect:.*/connect: "true"/; s/^is_up:.*/is_up: "true"/' "$here/planted/target.yaml" >idle.yaml
  gives 77 kernel idle.yaml --module "$here/planted"
  says 'nothing was tested'
}

image=$("$build/share/verbstorm/guest-setup") || { echo "$image" && exit 77; }
"case_$2"
