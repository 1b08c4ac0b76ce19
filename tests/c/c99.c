/* SPDX-License-Identifier: BSD-3-Clause */
#include <rpcrdma/rpcrdma.h>

/* An initializer may leave padding unset. A struct that can grow must not end in any, or a later
 * release would take it for a field. */
#define ENDS_WITH(type, field)                                                                     \
  typedef char                                                                                     \
      type##_has_no_tail[offsetof(type, field) + sizeof(((type*)0)->field) == sizeof(type) ? 1     \
                                                                                           : -1]

ENDS_WITH(rpcrdma_context_options, user);
ENDS_WITH(rpcrdma_engine_options, spin_us);
ENDS_WITH(rpcrdma_binding_options, user);
ENDS_WITH(rpcrdma_call_options, via); /* NOLINT(bugprone-sizeof-expression): it is a pointer */
ENDS_WITH(rpcrdma_connection_options, peer_timeout_ms);
ENDS_WITH(rpcrdma_connection_info, is_open);
ENDS_WITH(rpcrdma_server_options, stall_timeout_ms);
ENDS_WITH(rpcrdma_client_options, connections);
