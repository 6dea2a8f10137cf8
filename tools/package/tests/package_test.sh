#!/bin/bash
# package_test.sh SOURCE BUILD CASE: installs the build, moves it, and tries it with the checkout out of reach.
# shellcheck disable=SC2016 # Quoted commands are for the guest's shell.
set -euo pipefail
source_folder=$1 build_folder=$2 case=$3

if [[ $# == 3 ]]; then
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work"
  if [[ $case == deb ]]; then
    command -v dpkg-shlibdeps >/dev/null || { echo "a Debian package needs dpkg-dev" && exit 77; }
    cpack --config "$build_folder/CPackConfig.cmake" -B "$work" >cpack.log
    dpkg-deb -x verbstorm_*.deb unpacked
    mv unpacked/usr 'the prefix'
  else
    cmake --install "$build_folder" --prefix first >install.log
    mv first 'the prefix'
  fi
  cp -r "$(dirname "$0")"/{outside,package_test.sh} "$source_folder/ci/campaign.sbatch" .
  # Where users may not have namespaces, the checkout stays in reach, and only the loader is asked.
  if unshare -rm true 2>/dev/null; then
    unshare -rm sh -ec 'mount -t tmpfs none "$2"; mount -t tmpfs none "$1"; ./package_test.sh "$@" hidden' sh "$@"
  else
    ./package_test.sh "$@" visible
  fi
  exit
fi

prefix="$PWD/the prefix"
scenarios=$prefix/share/verbstorm/scenarios
PATH=$prefix/bin:$PATH
set -x

status_of() {
  "$@" >&2 && echo 0 || echo $?
}

needs_guest() {
  verbstorm doctor && return
  [[ ${CI:-} != true ]]
  exit 77
}

case_simulator() {
  ldd "$prefix"/bin/* "$prefix"/lib/*.so "$prefix"/lib/verbstorm/*.so >libraries
  [[ $(status_of grep -Fe "$build_folder" -e 'not found' libraries) == 1 ]]
  verbstorm run "$scenarios/connect/cq-qp-race.yaml"
  [[ $(status_of verbstorm run "$scenarios/connect/cq-qp-race.yaml" --defect cq-qp-create-destroy-race) == 1 ]]
  verbstorm fuzz "$scenarios/connect/route-error.yaml" --runs 20
  [[ $(find "$prefix/share/verbstorm" -name '*schema.json') ]]
}

case_guest() {
  needs_guest
  [[ $(verbstorm vm -- verbstorm device list) == *rxe0* ]]
  verbstorm exec --json exec.json -- ibv_devinfo
  grep -q '"pass"' exec.json
  verbstorm run "$scenarios/connect/route-error.yaml" --backend rxe --json run.json
  grep -q '"device": *"rxe_' run.json
}

completions() {
  COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)) COMPREPLY=()
  _verbstorm_complete "$1" "${*: -1}" "${*: -2:1}"
  echo "${COMPREPLY[*]}"
}

case_help() {
  grep -q '^\.SS device add' "$prefix/share/man/man1/verbstorm.1"
  grep -qF '\-\-backend' "$prefix/share/man/man1/verbstorm.1"
  grep -q '^\.SS serve' "$prefix/share/man/man1/rtrs-blk.1"
  # shellcheck source=/dev/null
  source "$prefix/share/bash-completion/completions/verbstorm"
  [[ $(completions verbstorm doc) == doctor ]]
  [[ $(completions verbstorm device re) == remove ]]
  [[ $(completions verbstorm vm --ker) == --kernel ]]
  [[ $(completions verbstorm run a.yaml --backend s) == 'sim siw' ]]
  [[ $(completions verbstorm run --defect cq-qp-c) == cq-qp-create-destroy-race ]]
  [[ $(completions rtrs-blk se) == serve ]]
}

case_manual_links() {
  local page link count=0
  for page in "$prefix"/share/doc/verbstorm/{.,docs}/*.md; do
    while read -r link; do
      test -e "${page%/*}/$link"
      count=$((count + 1))
    done < <(sed '/^```/,/^```/d' "$page" | grep -oP '\]\(\K[^#:)]+(?=[#)])')
  done
  ((count > 20))
}

# The project is the manual's snippet, as it stands there.
case_manual_snippet() {
  mkdir -p mine/scenarios
  cp "$scenarios/connect/route-error.yaml" mine/scenarios
  {
    printf '%s\n' 'cmake_minimum_required(VERSION 3.25)' 'project(mine CXX)'
    printf 'add_executable(%s ../outside/uses_rtrs.cpp)\n' my_server my_tests my_device_tests
    sed -n '/^```cmake$/,/^```$/ { /^```/!p }' "$prefix/share/doc/verbstorm/docs/install.md"
  } >mine/CMakeLists.txt
  cmake -S mine -B built -G Ninja
  ctest --test-dir built --show-only | grep 'Total Tests: 4' # One stands for those of my_tests, which is not built.
}

case_outside_project() {
  cp "$scenarios/connect/route-error.yaml" 'outside/my scenario.yaml'
  cmake -S outside -B built -G Ninja -DCMAKE_PREFIX_PATH="$prefix"
  cmake --build built
  ctest --test-dir built --output-on-failure | tee results
  grep -q 'out of 6' results
}

# Slurm's part is played by two variables, and by a srun that runs its tasks in turn.
case_slurm_example() {
  mkdir slurm
  printf '#!/bin/sh\nshift 2\nfor task in 0 1; do SLURM_PROCID=$task SLURM_NTASKS=2 "$@" || true; done\n' >slurm/srun
  chmod +x slurm/srun
  PATH=$PWD/slurm:$PATH SLURM_JOB_ID=7 bash campaign.sbatch "$scenarios/connect/route-error.yaml" --runs 20
  [[ $(jq .runs campaign-7/merged.json) == 20 ]]
}

case_deb() {
  dpkg-deb -f verbstorm_*.deb Depends >depends
  grep -q librdmacm1 depends
  grep -q qemu-system-x86 depends
  case_simulator
}

"case_$case"
