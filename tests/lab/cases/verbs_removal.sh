# SPDX-License-Identifier: BSD-3-Clause
# lab: guest=verbs
# Deletes rxe0 and siw0 under load, and adds them again.
source "$(dirname "$0")/../lib.sh"

check "a deleted link fails its calls, frees everything, and works when it is back" \
  prints "All tests passed" "$TEST_BIN/test_endurance" "[removal]"
