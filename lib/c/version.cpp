// SPDX-License-Identifier: BSD-3-Clause
#include <rpcrdma/version.h>

// The outer macro expands its arguments, so that the inner one quotes numbers and not names.
#define RPCRDMA_QUOTE_PARTS(major, minor, patch) #major "." #minor "." #patch
#define RPCRDMA_QUOTE_VERSION(major, minor, patch) RPCRDMA_QUOTE_PARTS(major, minor, patch)

const char* rpcrdma_version() {
  return RPCRDMA_QUOTE_VERSION(RPCRDMA_VERSION_MAJOR, RPCRDMA_VERSION_MINOR, RPCRDMA_VERSION_PATCH);
}

int rpcrdma_version_number() { return RPCRDMA_VERSION; }
