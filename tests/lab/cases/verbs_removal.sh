# SPDX-License-Identifier: BSD-3-Clause
# lab: guest=verbs
# Deletes rxe0 and siw0 under load, and adds them again.
source "$(dirname "$0")/../lib.sh"

# librdmacm before 52 loses devices that different threads have found: see docs/adapters.md.
export MALLOC_ARENA_MAX=1
check "a deleted link fails its calls, frees everything, and works when it is back" \
  prints "All tests passed" "$TEST_BIN/test_endurance" "[removal]"
