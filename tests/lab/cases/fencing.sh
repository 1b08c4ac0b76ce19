# SPDX-License-Identifier: BSD-3-Clause
# Every message form on real devices, and that a call's keys are dead once it has completed.
source "$(dirname "$0")/../lib.sh"

# fencing ADDRESS FABRICS: tests/support/fabric_fixture.hpp names the fabrics.
fencing() {
  RPCRDMA_TEST_DEVICE=$1 RPCRDMA_TEST_FABRICS=$2 prints "All tests passed" "$TEST_BIN/test_transport" "[fencing]" -d yes
}

check "rxe, window" fencing "$RXE_ADDR" device-window
check "rxe, region" fencing "$RXE_ADDR" device-region
check "siw" fencing "$SIW_ADDR" device-region
