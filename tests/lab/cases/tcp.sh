# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# tcp:// against the kernel: its client mounts nfs3_server by TCP and RDMA at once, and its server
# serves our client. Both also work with every byte of a record in a fragment of its own.
source "$(dirname "$0")/../lib.sh"

export_dir=$WORK/export
mkdir "$export_dir"
CHECK_LIMIT=$((FULL ? 240 : 30))
head -c $((FULL ? 20000 : 1500)) /dev/urandom >"$WORK/short"

# mount_ours DIR OPTIONS. Without nosharecache, a second mount would use the first one's transport.
mount_ours() {
  mount_nfs "$RXE_ADDR:$export_dir" "$1" "vers=3,mountproto=tcp,mountport=20048,nolock,nosharecache,$2"
}

verify_on_both() {
  mkdir /mnt/tcp/by-tcp /mnt/rdma/by-rdma
  fio_verify /mnt/tcp/by-tcp &
  fio_verify /mnt/rdma/by-rdma
  wait $!
  prints '/mnt/tcp nfs [^ ]*proto=tcp,' cat /proc/mounts
  prints '/mnt/rdma nfs [^ ]*proto=rdma,' cat /proc/mounts
}

through_the_cutter() {
  mount_ours /mnt/cut proto=tcp,port=12050,noacl
  dd if="$WORK/short" of=/mnt/cut/short bs=32k oflag=direct status=none
  cmp "$WORK/short" "$export_dir/short"
  dd if=/mnt/cut/short bs=32k iflag=direct status=none | cmp "$WORK/short"
  unmount /mnt/cut
}

# copies URL FILE
copies() {
  "$BIN/nfs3_cp" "$2" "$1/export/copy"
  cmp "$2" /export/copy
  "$BIN/nfs3_cp" "$1/export/copy" "$WORK/back"
  cmp "$2" "$WORK/back"
  rm /export/copy "$WORK/back"
}

start_server server "${NFS3_SERVER[@]}" --export "$export_dir" --stats \
  --listen "tcp://$RXE_ADDR:12049" --listen "rdma://$RXE_ADDR:20149"
check "mounts by TCP" mount_ours /mnt/tcp proto=tcp,port=12049
check "mounts by RDMA" mount_ours /mnt/rdma proto=rdma,port=20149
check "fio verifies on both at once" verify_on_both
if ((FULL)); then exercise_mount /mnt/tcp "$export_dir" TCP; fi
unmount /mnt/tcp
unmount /mnt/rdma
check "a port that is not reserved is refused" exits 32 mount_ours /mnt/tcp proto=tcp,port=12049,noresvport
check "and the log says why" wait_for_line server 'there is no --insecure'
stop_server server
check "RDMA data went by chunks" counted server write_chunks

start_server server "${NFS3_SERVER[@]}" --export "$export_dir" --listen "tcp://$RXE_ADDR:12049" --insecure
start_server cutter "$BIN/cut_records" "tcp://$RXE_ADDR:12050" "tcp://$RXE_ADDR:12049" --linux-client
check "the kernel's client, with records cut at every byte" through_the_cutter
stop_server cutter KILL
stop_server server

start_knfsd
head -c 2097153 /dev/urandom >"$WORK/long"
check "the kernel's server answers ping" prints "answer +success" "$BIN/rpcrdma" ping "tcp://[$RXE_ADDR6]"
check "the kernel's server" copies "tcp://$RXE_ADDR" "$WORK/long"
start_server cutter "$BIN/cut_records" "tcp://$RXE_ADDR:12050" "tcp://$RXE_ADDR"
check "the kernel's server, with records cut at every byte" copies "tcp://$RXE_ADDR:12050" "$WORK/short"
