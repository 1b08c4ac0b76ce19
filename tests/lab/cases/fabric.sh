# SPDX-License-Identifier: BSD-3-Clause
# The fabric contract on rxe and siw, and between iwarp:// and siw with either one listening.
source "$(dirname "$0")/../lib.sh"

# contract ADDRESS FABRICS TESTS: tests/support/fabric_fixture.hpp names the fabrics.
contract() {
  RPCRDMA_TEST_DEVICE=$1 RPCRDMA_TEST_FABRICS=$2 prints "All tests passed" "$TEST_BIN/test_fabric" "$3"
}

# rdma_cm picks ports with no regard to TCP's, which siw uses. Here TCP holds a fifth of them.
among_tcp_sockets() {
  range=/proc/sys/net/ipv4/ip_local_port_range
  usual=$(<$range)
  trap 'echo "$usual" >$range' EXIT
  start_server crowd "${NFS3_SERVER[@]}" --export "$WORK" --listen="iwarp://$SIW_ADDR:"{30001..30100}
  echo 30001 30500 >$range
  contract "$SIW_ADDR" device-region "[protection]"
  stop_server crowd
}

check "rxe, window" contract "$RXE_ADDR" device-window "[contract]"
check "rxe, region" contract "$RXE_ADDR" device-region "[contract]"
check "siw" contract "$SIW_ADDR" device-region "[contract]"
check "iwarp:// connects to siw" contract "$SIW_ADDR" to-device "[contract]"
check "siw connects to iwarp://" contract "$SIW_ADDR" from-device "[contract]"
check "rxe by IPv6" contract "$RXE_ADDR6" "device-.*" "[address]"
check "siw and iwarp:// by IPv6" contract "$SIW_ADDR6" "device-region|.*-device" "[address]"
check "siw finds ports that TCP does not hold" among_tcp_sockets
