# SPDX-License-Identifier: BSD-3-Clause
# librpcrdma-tirpc: rpcgen's NFSv3 stubs against the kernel's server and client.
source "$(dirname "$0")/../lib.sh"
CHECK_LIMIT=25

head -c 1048576 /dev/urandom >"$WORK/1m"
head -c 3000001 /dev/urandom >"$WORK/3m"
mkdir -m 1777 "$WORK/export"
tcp=tcp://$RXE_ADDR:12049
mount_options=vers=3,nolock,noacl,soft,mountaddr=$RXE_ADDR,mountproto=tcp,mountport=12049

# round_trip URL MOUNT_URL DIRECTORY: our CLIENT writes and reads 1 MiB, by one chunk each way.
round_trip() {
  local name=rpcgen-$BASHPID
  "$TEST_BIN/rpcgen_nfs3_client" "$1" "$2" "$3" "$name" "$WORK/1m" >"$WORK/$name"
  cmp "$WORK/1m" "$3/$name"
  [[ $(counter "$WORK/$name" read_chunk_bytes) == 1048576 ]]
  [[ $(counter "$WORK/$name" write_chunk_bytes) == 1048576 ]]
}

# A daemon's first process ends, and `cat` then lasts as long as the second.
serve() {
  local command=("$TEST_BIN/rpcgen_nfs3_server" "$1" "$WORK/export" "$tcp" "$2")
  # shellcheck disable=SC2016 # The inner shell expands it.
  [[ $1 != daemon ]] || command=(sh -c '"$@" | cat' sh "${command[@]}")
  start_server "$1" "${command[@]}"
  wait_for_line "$1" 'serving as process ([0-9]+)'
  echo "${BASH_REMATCH[1]}" >"$LAB_STATE/$1.pid"
}

# copy_through MOUNT NAME: the file is the same on the server and read back, and is nobody's.
copy_through() {
  dd if="$WORK/3m" of="$1/$2" bs=1M oflag=direct status=none
  cmp "$WORK/3m" "$WORK/export/$2"
  cmp "$WORK/3m" "$1/$2"
  [[ $(stat -c %u "$WORK/export/$2") == 65534 ]]
}

second_client_under_load() {
  local load
  until [[ -e $WORK/done ]]; do
    dd if="$WORK/3m" of=/mnt/load bs=1M oflag=direct conv=notrunc status=none
  done &
  load=$!
  until [[ -s $WORK/export/load ]]; do pause 0.02; done
  round_trip "rdma://$RXE_ADDR:20149" "$tcp" "$WORK/export"
  : >"$WORK/done"
  wait "$load"
  cmp "$WORK/3m" "$WORK/export/load"
}

went_by_chunks() {
  (($(counter "$1" read_chunk_bytes) >= 3000001 && $(counter "$1" write_chunk_bytes) >= 3000001))
}

not_registered() { [[ $(rpcinfo) != *" rdma"* ]]; }

start_knfsd
mountd=tcp://$RXE_ADDR:$(rpcinfo -p | awk '$1 == 100005 && $2 == 3 && $3 == "tcp" { print $4 }')
check "CLIENT to the kernel server, rxe" round_trip "rdma://$RXE_ADDR" "$mountd" /export
check "CLIENT to the kernel server, siw" round_trip "rdma://$SIW_ADDR" "$mountd" /export

serve setfsuid "rdma://$RXE_ADDR:20149"
check "rpcbind has the rdma netid" prints "100003 +3 +rdma +$RXE_ADDR.78.181 " rpcinfo
check "setfsuid: the kernel mounts" mount_nfs "$RXE_ADDR:/" /mnt "$mount_options,proto=rdma,port=20149"
check "setfsuid: transfers are of 1 MiB" prints "/mnt nfs [^ ]*rsize=1048576,wsize=1048576" cat /proc/mounts
check "setfsuid: data comes back identical" copy_through /mnt first
check "setfsuid: a second client connects under load" second_client_under_load
unmount /mnt
stop_server setfsuid
check "setfsuid: data went by chunks" went_by_chunks setfsuid
check "rpcbind has lost the netid" not_registered

serve setresuid "rdma://[$RXE_ADDR6]:20149"
check "rpcbind has the rdma6 netid" prints "100003 +3 +rdma6 +$RXE_ADDR6.78.181 " rpcinfo
for turn in first second; do
  check "raw setresuid: the $turn client" round_trip "$SERVER_URL" "$tcp" "$WORK/export"
done
stop_server setresuid

for turn in first second; do
  serve daemon "rdma://$RXE_ADDR:20149"
  check "daemon: the kernel mounts, the $turn time" mount_nfs "$RXE_ADDR:/" /mnt "$mount_options,proto=rdma,port=20149"
  if [[ $turn == first ]]; then
    check "daemon: fio verifies" fio_verify /mnt
  else
    check "daemon: data comes back identical" copy_through /mnt second
  fi
  unmount /mnt
  stop_server daemon KILL # The next server finds the port free.
done

# With a context of the server's own the engine is in its process. The first request, which comes by
# TCP, then changes the credentials of the engine's thread too.
serve seteuid "rdma://$RXE_ADDR:20149"
check "seteuid: TCP mounts" mount_nfs "$RXE_ADDR:/" /mnt "$mount_options,proto=tcp,port=12049"
timeout 2 "$TEST_BIN/rpcgen_nfs3_client" "$SERVER_URL" "$tcp" / refused "$WORK/1m" &>/dev/null &
check "seteuid: the log names it" wait_for_line seteuid 'credentials.*seteuid'
check "seteuid: TCP goes on serving" copy_through /mnt third
unmount /mnt
stop_server seteuid
logs_once() { (($(grep -c credentials "$(log_of seteuid)") < 5)); }
check "seteuid: the log is not flooded" logs_once
