# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the cases for librpcrdma-ganesha share: the kernel's client mounts Ganesha by RDMA. A case sets
# `rpcrdma` to the words that run that program, and `probe` to the path of libcallback_probe.so.

# shellcheck source=tests/lab/gateway.sh
source "${BASH_SOURCE[0]%/*}/gateway.sh"
rpcrdma=("$BIN/rpcrdma") probe=$TEST_BIN/libcallback_probe.so
ln -s /run/ganesha/log "$(log_of ganesha)"
[[ -f /etc/krb5.keytab ]] || "$LAB/start-kerberos"

# serve [VARIABLE=VALUE]
serve() {
  start_ganesha "${rpcrdma[@]:0:${#rpcrdma[@]}-1}" env "$@" "${rpcrdma[-1]}" ganesha \
    --listen rdma://0.0.0.0 --listen 'rdma://[::]' --stats --
  wait_for_line ganesha 'RDMA is listening on rdma://\[::\]:20049'
}

# mount_ganesha HOST VERSION [OPTIONS]: the client would otherwise choose Kerberos.
mount_ganesha() {
  local options=vers=$2,port=20049,${3:-sec=sys} path=/
  [[ $2 != 3 ]] || options+=,mountproto=tcp,nolock path=/export
  mount_nfs "$1:$path" /mnt "proto=rdma,$options"
}

# logged COUNTER LEAST: what Ganesha's last run counted.
logged() {
  wait_for_line ganesha ":$1 ([0-9]+)\$"
  ((BASH_REMATCH[1] >= $2)) || fail "$1 is ${BASH_REMATCH[1]}, under $2"
}

copies_tree() {
  cp -r "$LAB/../../lib/$( ((FULL)) && echo transport || echo wire)" "$WORK/tree"
  cp -r "$WORK/tree" /mnt/tree
  diff -r "$WORK/tree" /export/tree
}

same_tree() {
  echo 3 >/proc/sys/vm/drop_caches
  diff -r "$WORK/tree" /mnt/tree
  rm -r "$WORK/tree" /mnt/tree
}

# Ganesha is killed once it has stored some of the file.
fio_outlives_kill() {
  local fio
  fio --name=kill --filename=/mnt/verified --size=8M --bsrange=4k-128k --rw=write --ioengine=libaio \
    --iodepth=4 --direct=1 --thread --fallocate=none --create_on_open=1 --thinktime=10ms \
    --verify=crc32c --verify_state_save=0 --clocksource=clock_gettime --disk_util=0 --unlink=1 &
  fio=$!
  until [[ -s /export/verified ]]; do kill -0 $fio; done
  stop_ganesha KILL
  kill -0 $fio
  serve
  wait $fio
}

# versions DEVICE:VERSION...
versions() {
  local cell label
  serve
  for cell; do
    label="${cell%:*}, v${cell#*:}"
    mount_ganesha "$(address_of "${cell%:*}")" "${cell#*:}"
    if ((FULL)) && [[ $cell == @(rxe:3|siw:4.2) ]]; then exercise_mount /mnt /export "$label"; fi
    check "$label: a tree is copied" copies_tree
    CHECK_LIMIT=90 check "$label: fio --verify outlives a SIGKILL of Ganesha" fio_outlives_kill
    check "$label: the tree is the same afterwards" same_tree
    unmount /mnt
  done
  stop_ganesha
  check "the data went by Read chunks" logged read_chunk_bytes $((1 << 20))
  check "and by Write chunks" logged write_chunk_bytes $((1 << 20))
}

# kerberos VERSION:FLAVOR...
kerberos() {
  local cell
  serve
  for cell; do
    mount_ganesha rxe.lab "${cell%:*}" "sec=${cell#*:}"
    check "${cell#*:}, v${cell%:*}: the mount has that flavor" prints "/mnt .*sec=${cell#*:}," cat /proc/mounts
    check "${cell#*:}, v${cell%:*}: a large file" large_file
    unmount /mnt
  done
}

# The export names the lab's IPv4 addresses only.
strangers() {
  check "a client that the export does not name is refused" \
    exits 32 mount_nfs "[$RXE_ADDR6]:/" /mnt vers=4.1,proto=rdma6,port=20049,sec=sys
}

probed_callback() {
  serve LD_PRELOAD="$probe"
  mount_ganesha "$SIW_ADDR" 4.1
  check "the client answers CB_NULL" wait_for_line ganesha 'CB_NULL ended with status 0'
  unmount /mnt
  stop_ganesha
  check "the callback went by RDMA" logged replies_received 1
}
