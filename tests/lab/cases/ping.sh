# SPDX-License-Identifier: BSD-3-Clause
# rpcrdma ping against the kernel server.
source "$(dirname "$0")/../lib.sh"

# answers DEVICE REGISTRATION PING_ARGUMENT...
# Linux offers 4 KiB each way, and its server never advertises remote invalidation.
answers() {
  prints "answer +success.*calls +5.*device +$1.*send 4096 bytes, receive 4096 bytes.*\
registration +$2.*remote invalidation +no" "$BIN/rpcrdma" ping "${@:3}"
}

start_knfsd
check "rxe" answers rxe0 region "rdma://$RXE_ADDR"
check "rxe by IPv6, with windows" answers rxe0 window "rdma://[$RXE_ADDR6]" --registration window
check "siw" answers siw0 region "rdma://$SIW_ADDR"
check "iwarp://" answers iwarp '' "iwarp://$SIW_ADDR"
check "an unknown program is an answer" prints "no such program" "$BIN/rpcrdma" ping "$RXE_ADDR" --program 7
check "a closed port is named" prints "$RXE_ADDR:20050" exits 1 "$BIN/rpcrdma" ping "rdma://$RXE_ADDR:20050"
