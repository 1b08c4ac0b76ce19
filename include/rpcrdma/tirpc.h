/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCRDMA_TIRPC_H
#define RPCRDMA_TIRPC_H

/*
 * librpcrdma-tirpc: an SVCXPRT and a CLIENT for libtirpc and unchanged rpcgen code.
 *
 * Each handle runs its engine on a private thread with all signals blocked, so create it after any
 * fork(2). Other threads may change identity with setfsuid(2) or raw system calls. glibc's
 * seteuid(3) and its kin change every thread, which ends rdma:// for good; the log then says so.
 *
 * The rules of rpcrdma.h hold here too. After a failure, `rpcrdma_last_error` names the cause.
 */

#include <rpcrdma/rpcrdma.h>

#include <rpc/rpc.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct rpcrdma_tirpc_options { /* NOLINT(modernize-use-using): this is C. */
  size_t size;
  /* For a log hook, counters or a memory budget. By default handles share one context, which sends
   * its warnings and errors to syslog(3). */
  rpcrdma_context* context;
  /* With no binding here, NFS data is placed directly and other programs use Long form. */
  const rpcrdma_connection_options* transport;
  /* For a CLIENT with no binding of its own: the longest reply, RPC header included, where NFS sets
   * no bound. The default is the longest payload and 8 KiB. Each such call holds this much memory
   * and opens it to the server, unless it fits inline; so a true bound makes small calls cheaper.
   */
  size_t max_reply;
} rpcrdma_tirpc_options;

/*
 * Listens on `url`, "rdma://host[:port]" or "iwarp://host[:port]". Register programs with
 * `svc_reg(xprt, program, version, dispatch, NULL)`, and end with `svc_destroy`, which waits up to
 * a second for replies that are on their way. Returns null on the errors of
 * `rpcrdma_server_create`.
 *
 * The one handle serves every connection, from the thread that runs `svc_run` or polls
 * `svc_pollfd`. `xp_tp` is the URL, and `xp_port` the port, that it really listens on. `xp_fd` is a
 * stream socket that is only good for polling: for the caller, use `svc_getrpccaller`.
 *
 * `svc_sendreply` copies the results. A dispatch routine that returns without any reply closes that
 * connection, since credits return only in replies. RPCSEC_GSS calls get AUTH_REJECTEDCRED.
 */
RPCRDMA_API SVCXPRT* rpcrdma_svc_create(const char* url, const rpcrdma_tirpc_options* options);

/*
 * Connects to `url`, and waits for that. End with `clnt_destroy`. Returns null, and also sets
 * `rpc_createerr`, on an error of setting up, such as REFUSED or NO_DEVICE.
 *
 * Threads may call on one handle at once. After a lost connection the next call connects again; no
 * call is sent twice. Besides the server's verdicts, `clnt_call` gives:
 *
 *   RPC_TIMEDOUT   The time-out passed.
 *   RPC_CANTSEND   The call was not sent. `re_errno` is EMSGSIZE for one that is too long, and
 *                  EOPNOTSUPP for a time-out of zero: RPC-over-RDMA has no calls without a reply.
 *   RPC_CANTRECV   It was sent, and may have run. EMSGSIZE means that the server answered
 * ERR_CHUNK. RPC_AUTHERROR  With AUTH_FAILED: `cl_auth` is RPCSEC_GSS, which this handle does not
 * carry.
 *
 * `clnt_control` gets and sets the time-out, XID, program and version, and gets the server's
 * address. It fails for the rest, such as CLGET_FD.
 */
RPCRDMA_API CLIENT* rpcrdma_clnt_create(const char* url, rpcprog_t program, rpcvers_t version,
                                        const rpcrdma_tirpc_options* options);

/* Tells the local rpcbind that `xprt`, from `rpcrdma_svc_create`, serves a program: under the netid
 * "rdma" or "rdma6", in place of any earlier entry. Any thread; it blocks. REFUSED if rpcbind does
 * not run or says no. */
RPCRDMA_API int rpcrdma_rpcb_set(const SVCXPRT* xprt, rpcprog_t program, rpcvers_t version);
/* Removes that entry, and leaves those of other netids. The same thread and errors. */
RPCRDMA_API int rpcrdma_rpcb_unset(const SVCXPRT* xprt, rpcprog_t program, rpcvers_t version);

#ifdef __cplusplus
}
#endif

#endif
