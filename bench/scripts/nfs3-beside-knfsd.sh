# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# Prints the kernel client's calls per second on rxe, with the kernel's server and with nfs3_server.
#
#   tests/lab/run bench/scripts/nfs3-beside-knfsd.sh
# shellcheck source=tests/lab/lib.sh
source "$(dirname "$0")/../../tests/lab/lib.sh"

# measure DIR: runs four loads, one after the other.
measure() {
  fio --directory="$1" --filename=file --size=16M --direct=1 --ioengine=libaio --thread \
    --time_based --runtime=3 --clocksource=clock_gettime --disk_util=0 --stonewall --minimal \
    --output="$WORK/${1##*/}.result" \
    --name=read-4k-depth-1 --rw=randread --bs=4k \
    --name=read-4k-depth-16 --rw=randread --bs=4k --iodepth=16 \
    --name=read-1M-depth-4 --rw=read --bs=1M --iodepth=4 \
    --name=write-1M-depth-4 --rw=write --bs=1M --iodepth=4
}

start_knfsd
head -c 16M /dev/urandom >/export/file
start_server server "$BIN/nfs3_server" --export /export --listen "rdma://$RXE_ADDR:20149" --mount-port 20148
options=vers=3,proto=rdma,mountproto=tcp,nolock
mount_nfs "$RXE_ADDR:/export" "$WORK/knfsd" "$options,port=20049"
mount_nfs "$RXE_ADDR:/export" "$WORK/nfs3_server" "$options,port=20149,mountport=20148"
for name in knfsd nfs3_server; do
  check "$name" measure "$WORK/$name"
  awk -F';' '{ print "        " $3, $8 + $49 }' "$WORK/$name.result"
  unmount "$WORK/$name"
done
stop_server server
