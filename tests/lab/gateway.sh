# SPDX-License-Identifier: BSD-3-Clause
# shellcheck shell=bash
#
# What the gateway's cases share. A DEVICE is rxe or siw. The gateway listens on port 20050, and
# its clients mount /mnt, which is /export on the server's side.

# shellcheck source=tests/lab/lib.sh
source "${BASH_SOURCE[0]%/*}/lib.sh"

address_of() { if [[ $1 == rxe ]]; then echo "$RXE_ADDR"; else echo "$SIW_ADDR"; fi; }

# start_gateway DEVICE [OPTION...]: RDMA clients, and the server's TCP port.
start_gateway() {
  local address
  address=$(address_of "$1")
  start_server gateway "$BIN/rpcrdma" gateway --listen "rdma://$address:20050" --to tcp://127.0.0.1 \
    --allow "$address/24" --stats "${@:2}"
}

# start_reverse_gateway DEVICE: TCP clients, and the kernel server's RDMA port.
start_reverse_gateway() {
  start_server gateway "$BIN/rpcrdma" gateway --listen tcp://127.0.0.1:20050 \
    --to "rdma://$(address_of "$1")" --stats
}

# mount_gateway HOST PROTO VERSION [OPTIONS]
mount_gateway() {
  local options=vers=$3,proto=$2,port=20050,${4:-sec=sys}
  if [[ $3 == 3 ]]; then
    mount_nfs "$1:/export" /mnt "$options,mountproto=tcp,nolock"
  else
    mount_nfs "$1:/" /mnt "$options"
  fi
}

end_gateway() {
  cat /proc/self/mountstats >"$WORK/mountstats"
  unmount /mnt
  stop_server gateway
}

counter_is() {
  local value
  value=$(counter gateway "$1")
  ((value == $2)) || fail "$1 is $value, not $2"
}

counter_reaches() {
  local value
  value=$(counter gateway "$1")
  ((value >= $2)) || fail "$1 is $value, under $2"
}

# Writes and reads 1 MiB and a little more, so that both kinds of chunk are needed.
large_file() {
  head -c 1050001 /dev/urandom >"$WORK/large"
  cp "$WORK/large" /mnt/large
  cmp "$WORK/large" /export/large
  # One READ at a time: under krb5i, Linux 6.12 can fail two direct READs past the end of a file
  # with GSS_S_BAD_SIG, also against its own server.
  dd if=/mnt/large bs=1M iflag=direct status=none | cmp "$WORK/large"
  rm /mnt/large
}

# Every byte of the large files is accounted for by Read and Write chunks, and no call was Long.
# (Replies to READDIR and READLINK are Long by design.)
went_by_chunks() {
  counter_reaches read_chunk_bytes "$1"
  # An NFSv4.2 client on TCP may use READ_PLUS, whose data RFC 8267 does not allow to be placed.
  if [[ $(<"$WORK/mountstats") =~ READ_PLUS:\ [1-9] ]]; then
    counted gateway long_replies
  else
    counter_reaches write_chunk_bytes "$1"
  fi
  counter_is long_calls 0
  counter_is gateway_failures 0
}

# exercise_gateway LABEL: the whole of exercise_mount, and the counters that it should leave.
exercise_gateway() {
  exercise_mount /mnt /export "$1"
  check "$1: unmounts, and the gateway exits with 0" end_gateway
  check "$1: the data went by chunks" went_by_chunks $(((6 + (FULL ? 32 : 3) - 1) << 20))
}

# gateway_matrix SERVER DEVICE:VERSION...: RDMA mounts of a server that is running.
gateway_matrix() {
  local cell device version
  for cell in "${@:2}"; do
    device=${cell%:*} version=${cell#*:}
    start_gateway "$device"
    mount_gateway "$(address_of "$device")" rdma "$version"
    exercise_gateway "$1, $device, v$version"
  done
}
