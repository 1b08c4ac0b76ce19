# SPDX-License-Identifier: BSD-3-Clause
#
# ./run demo --lab: the kernel's NFS client moves a file to nfs3_server and back, over Soft-RoCE.
source "$(dirname "$0")/lib.sh"

# copy VERB DD_OPERAND...
copy() {
  local report
  report=$(dd bs=1M "${@:2}" 2>&1) || fail "$report"
  echo "  $1 16 MiB at ${report##*, }, on an emulated CPU"
}

mkdir -m 1777 "$WORK/export" # The client's root acts as user 65534.
head -c 16M /dev/urandom >"$WORK/original"
start_server server "$BIN/nfs3_server" --export "$WORK/export" --listen "rdma://$RXE_ADDR" --allow "$RXE_ADDR"
mount_nfs "$RXE_ADDR:$WORK/export" /mnt vers=3,proto=rdma,port=20049,mountproto=tcp,mountport=20048,nolock
echo "  Linux $KERNEL mounted nfs3_server at $SERVER_URL with proto=rdma"
copy Wrote if="$WORK/original" of=/mnt/file oflag=direct
copy Read if=/mnt/file of="$WORK/copy" iflag=direct
check "the server's file is identical" cmp "$WORK/original" "$WORK/export/file"
check "the file that came back is identical" cmp "$WORK/original" "$WORK/copy"
