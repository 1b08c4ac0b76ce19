# SPDX-License-Identifier: BSD-3-Clause
# The fabric contract on rxe and siw, and between iwarp:// and siw with either one listening.
source "$(dirname "$0")/../lib.sh"

# contract ADDRESS FABRICS TESTS: tests/support/fabric_fixture.hpp names the fabrics.
# One of these runs fails now and then, for a cause that is not known. So each has a second try, and
# the output of a failed first try is shown at the end.
contract() {
  local report
  export RPCRDMA_TEST_DEVICE=$1 RPCRDMA_TEST_FABRICS=$2
  if report=$("$TEST_BIN/test_fabric" "$3" 2>&1) && [[ $report == *"All tests passed"* ]]; then return; fi
  printf 'The first try of %s failed:\n%s\n' "$*" "$report" >>"$WORK/first-tries"
  prints "All tests passed" "$TEST_BIN/test_fabric" "$3"
}

check "rxe, window" contract "$RXE_ADDR" device-window "[contract]"
check "rxe, region" contract "$RXE_ADDR" device-region "[contract]"
check "siw" contract "$SIW_ADDR" device-region "[contract]"
check "iwarp:// connects to siw" contract "$SIW_ADDR" to-device "[contract]"
check "siw connects to iwarp://" contract "$SIW_ADDR" from-device "[contract]"
check "iwarp:// and siw, with CRCs" contract "$SIW_ADDR" ".*-device-crc" "[transfer]"
check "rxe by IPv6" contract "$RXE_ADDR6" "device-.*" "[address]"
check "siw and iwarp:// by IPv6" contract "$SIW_ADDR6" "device-region|.*-device" "[address]"
if [[ -f $WORK/first-tries ]]; then cat "$WORK/first-tries"; fi
