# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# lab: timeout=1200 guest=nfs-beside-fio
#
# Prints the 1 MiB rates of `rpcrdma-bench nfs`, and of fio with O_DIRECT through a kernel mount, on
# the kernel's server and on Ganesha: the medians of interleaved rounds, and of each round's ratio.
#
#   tests/lab/run bench/scripts/nfs-beside-fio.sh
# shellcheck source=tests/lab/lib.sh
source "$(dirname "$0")/../../tests/lab/lib.sh"

cp "$BIN/rpcrdma-bench" "$WORK"
rounds=5

# Both do the same: one connection, 4 calls in flight, in order through a file of 16 MiB that has
# been filled, for a second after 0.2 s of warm-up. Each prints the bytes a second of reads, then writes.
by_fio() {
  fio --directory=/mnt --filename=file --size=16M --bs=1M --iodepth=4 --direct=1 --ioengine=libaio \
    --thread --time_based --runtime=1s --ramp_time=200ms --clocksource=clock_gettime --disk_util=0 \
    --stonewall --output-format=json --name=read --rw=read --name=write --rw=write |
    jq -c '[.jobs[0].read.bw_bytes, .jobs[1].write.bw_bytes]'
}
by_bench() {
  "$WORK/rpcrdma-bench" nfs "$1://$RXE_ADDR/export" --nfs-version "$2" --op read,write --size 1MiB --depth 4 \
    --file-size 16MiB --rounds 1 --seconds 1 --warm-up 0.2 --json | jq -c '[.workloads[].contenders[0].bytes_per_second]'
}

# measure SERVER TRANSPORT VERSION
measure() {
  local options=vers=$3,proto=$2,sec=sys,rsize=1048576,wsize=1048576 path=/ round ours theirs
  [[ $2 != rdma ]] || options+=,port=20049
  [[ $3 != 3 ]] || options+=,mountproto=tcp,nolock path=/export
  mount_nfs "$RXE_ADDR:$path" /mnt "$options"
  for ((round = 0; round < rounds; ++round)); do
    theirs=$(by_fio)
    ours=$(by_bench "$2" "$3")
    echo "{\"cell\": \"$1, v$3, $2\", \"fio\": $theirs, \"bench\": $ours}" >>"$WORK/figures"
  done
  unmount /mnt
}

for server in knfsd ganesha; do
  if [[ $server == knfsd ]]; then
    start_knfsd
  else
    stop_knfsd
    start_ganesha "$BIN/rpcrdma" ganesha --listen rdma://0.0.0.0 --
  fi
  head -c 16M /dev/urandom >/export/file
  for version in 3 4.1; do
    for transport in rdma tcp; do
      CHECK_LIMIT=200 check "$server, v$version, $transport" measure "$server" $transport "$version"
    done
  done
done

jq -sr 'def median: sort | .[length / 2 | floor];
  group_by(.cell)[] | (0, 1) as $op | (map(.bench[$op] / .fio[$op] * 100 | round) | sort) as $ratios
  | "        \(.[0].cell), \(["read", "write"][$op]): fio \(map(.fio[$op] / 1e6) | median | round) MB/s, the benchmark \(map(.bench[$op] / 1e6) | median | round) MB/s, \($ratios | median)% (\($ratios[0]) to \($ratios[-1]))"
  ' "$WORK/figures"
