# SPDX-License-Identifier: BSD-3-Clause
# rpcrdma ping against the kernel server.
source "$(dirname "$0")/../lib.sh"

# reports JQ_CONDITION PING_ARGUMENT...
reports() {
  "$BIN/rpcrdma" ping --json "${@:2}" >"$WORK/report"
  jq -e "debug | $1" "$WORK/report"
}

fails_with() { prints "$1" exits 1 "$BIN/rpcrdma" ping "${@:2}"; }

start_knfsd
# Linux offers 4 KiB each way.
answered='.answer == "success" and (.round_trips_us | length) == 5 and .credits > 1 and .send_threshold == 4096'
check "rxe" reports "$answered"' and .device == "rxe0" and .registration == "region"' "rdma://$RXE_ADDR"
check "rxe by IPv6, with windows" reports "$answered"' and .registration == "window" and .remote_invalidation' \
  "rdma://[$RXE_ADDR6]" --registration window
check "siw" reports "$answered"' and .device == "siw0"' "rdma://$SIW_ADDR"
check "iwarp://" reports "$answered"' and .device == "iwarp"' "iwarp://$SIW_ADDR"
check "an unknown program is an answer" prints "no such program" "$BIN/rpcrdma" ping "$RXE_ADDR" --program 7
check "a closed port is named" fails_with "$RXE_ADDR:20050" "rdma://$RXE_ADDR:20050"
