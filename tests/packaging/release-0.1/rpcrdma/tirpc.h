/* SPDX-License-Identifier: BSD-3-Clause */
/* This header as release 0.1 had it, without its comments. It never changes. */
#ifndef RPCRDMA_TIRPC_H
#define RPCRDMA_TIRPC_H
#include <rpc/rpc.h>
#include <rpcrdma/rpcrdma.h>
#ifdef __cplusplus
extern "C" {
#endif
typedef struct rpcrdma_tirpc_options {
  size_t size;
  rpcrdma_context* context;
  const rpcrdma_connection_options* transport;
  size_t max_reply;
} rpcrdma_tirpc_options;
RPCRDMA_API SVCXPRT* rpcrdma_svc_create(const char* url, const rpcrdma_tirpc_options* options);
RPCRDMA_API CLIENT* rpcrdma_clnt_create(const char* url, rpcprog_t program, rpcvers_t version,
                                        const rpcrdma_tirpc_options* options);
RPCRDMA_API int rpcrdma_rpcb_set(const SVCXPRT* xprt, rpcprog_t program, rpcvers_t version);
RPCRDMA_API int rpcrdma_rpcb_unset(const SVCXPRT* xprt, rpcprog_t program, rpcvers_t version);
#ifdef __cplusplus
}
#endif
#endif
