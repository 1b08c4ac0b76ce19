# SPDX-License-Identifier: BSD-3-Clause
# lab: timeout=180
# Servers that stop and start again: by SIGKILL under load, and inside one process.
source "$(dirname "$0")/../lib.sh"

export TMPDIR=$WORK GLIBC_TUNABLES=glibc.malloc.tcache_count=0
CHECK_LIMIT=$((FULL ? 300 : 60))
endure() { prints "All tests passed" env "${@:2}" "$TEST_BIN/test_endurance" "$1"; }

# kills ADDRESS ROUNDS
kills() { endure "[kills]" RPCRDMA_TEST_URLS="rdma://$1:20149" RPCRDMA_TEST_KILLS="$2"; }

restarts() { endure "[restarts]" RPCRDMA_TEST_DEVICE="$1" RPCRDMA_TEST_FABRICS="$2"; }

serve() { start_server server "${NFS3_SERVER[@]}" --export "$WORK/export" --listen "rdma://$RXE_ADDR:20149"; }

# Each server is killed once it has stored some of the file.
fio_outlives_kills() {
  local fio round file=$WORK/export/verified stored=0 now
  : >"$file"
  fio --name=kills --filename=/mnt/verified --size=$((4 * $1 + 4))M --bsrange=4k-128k --rw=write \
    --ioengine=libaio --iodepth=4 --direct=1 --thread --fallocate=none --create_on_open=1 --thinktime=10ms \
    --verify=crc32c --verify_state_save=0 --clocksource=clock_gettime --disk_util=0 &
  fio=$!
  for ((round = 0; round < $1; round++)); do
    until now=$(stat -c %s "$file") && ((now > stored)); do kill -0 $fio; done
    stop_server server KILL
    stored=$(stat -c %s "$file")
    kill -0 $fio
    serve
  done
  wait $fio
}

rounds=$((FULL ? 100 : 3))
check "$rounds kills under load on rxe" kills "$RXE_ADDR" $rounds
rounds=$((FULL ? 100 : 2))
check "$rounds kills under load on siw" kills "$SIW_ADDR" $rounds
check "restarts in one process leak nothing on rxe" restarts "$RXE_ADDR" "device-.*"
if ((FULL)); then check "nor on siw" restarts "$SIW_ADDR" device-region; fi

mkdir "$WORK/export"
serve
mount_nfs "$RXE_ADDR:$WORK/export" /mnt vers=3,proto=rdma,port=20149,mountproto=tcp,mountport=20048,nolock
rounds=$((FULL ? 5 : 2))
check "the kernel client's fio --verify outlives $rounds kills" fio_outlives_kills $rounds
unmount /mnt
stop_server server
