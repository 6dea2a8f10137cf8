#!/bin/bash
# Runs the server and the client of one of Debian's RDMA programs against each other, in the guest.
# Usage: pair.sh PROGRAM rxe|siw
set -euo pipefail
program=$1
device=${2}0
address_variable=VERBSTORM_${2^^}_ADDR
address=${!address_variable}
port=$((20000 + RANDOM % 10000)) # A port stays taken for a while after its connection.
listens_on=rdma

case $program in
  rping)
    server=(rping -s -a "$address" -p "$port" -C 5 -V)
    client=(rping -c -a "$address" -p "$port" -C 5 -V -v)
    ;;
  ucmatose)
    server=("$program" -b "$address" -p "$port")
    client=("$program" -s "$address" -p "$port")
    ;;
  udaddy)
    port=7174
    server=(udaddy -b "$address")
    client=(udaddy -s "$address")
    ;;
  rdma_server)
    server=(rdma_server -s "$address" -p "$port")
    client=(rdma_client -s "$address" -p "$port")
    ;;
  rstream)
    server=(rstream -b "$address" -p "$port" -S 4096 -C 10 -I 2 -T blocking)
    client=(rstream -s "$address" -p "$port" -S 4096 -C 10 -I 2 -T blocking)
    ;;
  ibv_rc_pingpong | ibv_ud_pingpong)
    server=("$program" -d "$device" -g 1 -p "$port" -n 50 -s 512 -r 20 -e)
    client=("${server[@]}" 127.0.0.1)
    listens_on=tcp
    ;;
  ib_write_bw | ib_send_lat)
    server=("$program" -d "$device" -x 1 -p "$port" -n 200 -s 512 -F)
    client=("${server[@]}" 127.0.0.1)
    listens_on=tcp
    ;;
  ib_write_bw-R | ib_send_lat-R)
    server=("${program%-R}" -R -d "$device" -p "$port" -n 200 -s 512 -F)
    client=("${server[@]}" "$address")
    ;;
  fi_pingpong)
    server=(fi_pingpong -p verbs -e msg -d "$device" -I 20 -S 512 -c -B "$port")
    client=(fi_pingpong -p verbs -e msg -d "$device" -I 20 -S 512 -c -P "$port" 127.0.0.1)
    listens_on=tcp
    ;;
  ucx_perftest)
    # On rxe, with or without verbstorm, UCX 1.13 never connects if it checks its datagrams' destination.
    export UCX_TLS=rc UCX_NET_DEVICES=$device:1 UCX_UD_VERBS_ETH_DGID_CHECK=n
    server=(ucx_perftest -p "$port")
    # Where it was built with MPI, it uses that unless it is told not to.
    if [[ $(ucx_perftest -h 2>&1) == *"MPI mode"* ]]; then server+=(-P 0); fi
    client=("${server[@]}" -t tag_lat -n 20 -w 2 127.0.0.1)
    listens_on=tcp
    ;;
  *)
    echo "unknown program: $program" >&2
    exit 2
    ;;
esac

listening() {
  if [[ $listens_on == tcp ]]; then
    [[ -n $(ss -Hltn "sport = $port") ]]
  else
    [[ $(rdma resource show cm_id state LISTEN) == *":$port"* ]]
  fi
}

"${server[@]}" &
server_pid=$!
until listening; do
  kill -0 "$server_pid"
  sleep 0.05
done
if ! "${client[@]}"; then
  kill "$server_pid" || true
  exit 1
fi
wait "$server_pid"
echo "both ends succeeded"
