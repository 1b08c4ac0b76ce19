# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
# lab: timeout=240
#
# nfs3_server knows the user of a local RDMA connection. And it allows and refuses what the kernel's
# server does: tests/nfs3/differential.cpp.
source "$(dirname "$0")/../lib.sh"

CHECK_LIMIT=$((FULL ? 800 : 100))
seeds=$((FULL ? 40 : 3))

# compare EXPORT_OPTION FIRST_SEED
compare() {
  local folder=$WORK/$1
  mkdir "$folder"
  mount -t tmpfs -o mode=777 export "$folder"
  exportfs -o "rw,insecure,no_subtree_check,fsid=$2,$1" "*:$folder"
  check "as the kernel's server with $1" env TMPDIR="$WORK" RPCRDMA_KERNEL_OPTIONS="$1" \
    RPCRDMA_KERNEL_EXPORT="rdma://$RXE_ADDR$folder" RPCRDMA_SEEDS="$2 $(($2 + seeds - 1))" \
    "$TEST_BIN/test_nfs3" '[differential]'
  exportfs -u "*:$folder"
  umount -l "$folder"
}

# A user who is root in a user namespace of their own sends user ID 0.
local_user_stays_that_user() {
  local folder=$WORK/$1
  local as_user=(setpriv --reuid 1001 --regid 1001 --clear-groups unshare --map-root-user)
  mkdir -m 777 "$folder"
  install -m 600 /etc/passwd "$folder/secret"
  start_server server "${NFS3_SERVER[@]}" --export "$folder" --listen "rdma://$1:20149" --mount-port 20148
  "${as_user[@]}" "$WORK/nfs3_cp" --mount-port 20148 "$WORK/nfs3_cp" "$SERVER_URL$folder/file"
  prints '^1001:1001$' stat -c %u:%g "$folder/file"
  exits 1 "${as_user[@]}" "$WORK/nfs3_cp" --mount-port 20148 "$SERVER_URL$folder/secret" /dev/null
  "$WORK/nfs3_cp" --mount-port 20148 "$SERVER_URL$folder/secret" /dev/null
  stop_server server
}

cp "$BIN/nfs3_cp" "$WORK"
chmod a+rx "$WORK"
chmod a+rw /dev/infiniband/*
for address in "$RXE_ADDR" "$SIW_ADDR"; do
  check "a local user stays that user on rdma://$address" local_user_stays_that_user "$address"
done

# The kernel's server ignores this protection. nfs3_server obeys it, as a local program has to.
protected=$(</proc/sys/fs/protected_hardlinks)
echo 0 >/proc/sys/fs/protected_hardlinks
start_knfsd
compare root_squash 1
if ((FULL)); then compare no_root_squash 1001; fi
echo "$protected" >/proc/sys/fs/protected_hardlinks
