# SPDX-License-Identifier: BSD-3-Clause
# lab: guest=verbs
# rdma:// where the system is in the way: taken ports, bad nodes, limits, and devices that go.
source "$(dirname "$0")/../lib.sh"

ping=("$BIN/rpcrdma" ping)
nobody=(setpriv --reuid 65534 --regid 65534 --clear-groups)
fails_with() { prints "$1" exits 1 "${@:2}"; }

closed_node() {
  node=/dev/infiniband/$1
  chmod 600 "$node"
  trap 'chmod 666 "$node"' EXIT
  fails_with "/dev/infiniband/$1 cannot be opened .Permission denied" "${nobody[@]}" "${ping[@]}" "$RXE_ADDR"
}

too_little_locked() {
  fails_with RLIMIT_MEMLOCK prlimit "--memlock=$1" "${nobody[@]}" "${ping[@]}" "$RXE_ADDR"
}

start_knfsd
chmod 666 /dev/infiniband/*
check "two devices, listeners, ports and read-only memory" "$TEST_BIN/test_verbs" "[lab]"
check "the kernel's nfsd is named as a port's holder" "$TEST_BIN/test_verbs" "[nfsd]"
check "a change of credentials" "$TEST_BIN/test_verbs" "[credentials]"
check "no route" fails_with "no route" "${ping[@]}" 203.0.113.1
check "no device on the route" fails_with "no RDMA device is on the route" "${ping[@]}" 127.0.0.1
check "nothing listens" fails_with "nothing listens" "${ping[@]}" "$SIW_ADDR:21000"
check "a closed verbs node is named" closed_node uverbs0
check "a closed rdma_cm node is named" closed_node rdma_cm
check "32 KiB of locked memory" too_little_locked 32768
check "no locked memory" too_little_locked 0
check "512 KiB of locked memory is enough" prlimit --memlock=524288 "${nobody[@]}" "${ping[@]}" "$RXE_ADDR"
stop_knfsd
check "rdma link delete under load" "$TEST_BIN/test_verbs" "[removal]"
