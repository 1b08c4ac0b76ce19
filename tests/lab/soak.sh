# SPDX-License-Identifier: BSD-3-Clause
# What `./run test --soak` runs in the guest: soak.sh SECONDS TEST_PROGRAM [TEST]
set -eu
export RPCRDMA_TEST_SOAK_SECONDS=$1 GLIBC_TUNABLES=glibc.malloc.tcache_count=0
export RPCRDMA_TEST_URLS=${RPCRDMA_TEST_URLS:-rdma://$RXE_ADDR:0 rdma://$SIW_ADDR:0 iwarp://127.0.0.1:0}
# The soak starts this program again and again, and the host's files are slow to load.
install "$2" /dev/shm/test_endurance
/dev/shm/test_endurance "${3:-[soak]}" || {
  echo "the soak failed, with status $?"
  exit 1
}
