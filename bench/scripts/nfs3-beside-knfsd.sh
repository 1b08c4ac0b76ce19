# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# lab: timeout=400
#
# Prints the kernel client's calls per second on rxe, with the kernel's server and with nfs3_server:
# the medians of five interleaved rounds, and of each round's ratio to the kernel's server.
#
#   tests/lab/run bench/scripts/nfs3-beside-knfsd.sh
# shellcheck source=tests/lab/lib.sh
source "$(dirname "$0")/../../tests/lab/lib.sh"

options=vers=3,proto=rdma,mountproto=tcp,nolock,nosharecache
port=20150
declare -A process_of=()

# serve NAME COMMAND...: the server is mounted, and then stands still until its turn, as it may spin.
serve() {
  port=$((port + 2))
  start_server "$@" --export /export --listen "rdma://$RXE_ADDR:$port" --mount-port $((port + 1))
  mount_nfs "$RXE_ADDR:/export" "$WORK/$1" "$options,port=$port,mountport=$((port + 1))"
  process_of[$1]=$SERVER_PID
  kill -STOP "$SERVER_PID"
}

# measure NAME ROUND: runs the loads, one after the other.
measure() {
  fio --directory="$WORK/$1" --filename=file --size=16M --direct=1 --ioengine=libaio --thread \
    --time_based --runtime=700ms --clocksource=clock_gettime --disk_util=0 --stonewall --minimal \
    --name=read-4k-depth-1 --rw=randread --bs=4k \
    --name=read-4k-depth-16 --rw=randread --bs=4k --iodepth=16 \
    --name=write-4k-depth-16 --rw=randwrite --bs=4k --iodepth=16 \
    --name=read-1M-depth-4 --rw=read --bs=1M --iodepth=4 \
    --name=write-1M-depth-4 --rw=write --bs=1M --iodepth=4 |
    jq -R --arg server "$1" --argjson round "$2" \
      'split(";") | {$server, $round, load: .[2], rate: ((.[7] | tonumber) + (.[48] | tonumber))}' \
      >>"$WORK/figures"
}

start_knfsd
head -c 16M /dev/urandom >/export/file
mount_nfs "$RXE_ADDR:/export" "$WORK/knfsd" "$options,port=20049"
serve sleeping "${NFS3_SERVER[@]}"
serve spinning "${NFS3_SERVER[@]}" --poll

for round in 0 1 2 3 4; do
  check "round $round: knfsd" measure knfsd $round
  for name in "${!process_of[@]}"; do
    kill -CONT "${process_of[$name]}"
    check "round $round: $name" measure "$name" $round
    kill -STOP "${process_of[$name]}"
  done
done
kill -CONT "${process_of[@]}"

jq -sr 'def median: sort | .[length / 2 | floor];
  group_by(.load)[] | map(select(.server == "knfsd").rate) as $kernel | group_by(.server)[]
  | (map(.rate / $kernel[.round] * 100 | round) | sort) as $ratios
  | "        \(.[0].load), \(.[0].server): \(map(.rate) | median)/s, \($ratios | median)% (\($ratios[0]) to \($ratios[-1]))"
  ' "$WORK/figures"
