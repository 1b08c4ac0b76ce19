/* SPDX-License-Identifier: BSD-3-Clause */
#ifndef RPCRDMA_TIRPC_H
#define RPCRDMA_TIRPC_H

/** @file
 * librpcrdma-tirpc: an SVCXPRT and a CLIENT for libtirpc and unchanged rpcgen code.
 *
 * An SVCXPRT has a helper process that owns the RDMA device, so a server may fork(2) and call
 * seteuid(2) after it has created the handle. A CLIENT runs its engine on a private thread instead,
 * and so does an SVCXPRT with a context or a binding of your own, or one for `rdma://` in a process
 * that has already opened an RDMA device. Create those after any fork, and let threads change
 * identity only by setfsuid(2) or raw system calls, since glibc's seteuid changes every thread.
 *
 * The rules of rpcrdma.h hold here too. After a failure, `rpcrdma_last_error` names the cause.
 */

#include <rpcrdma/rpcrdma.h>

#include <rpc/rpc.h>

#ifdef __cplusplus
extern "C" {
#endif

/** The options of both kinds of handle. Most programs pass null instead, for the defaults. */
typedef struct rpcrdma_tirpc_options { /* NOLINT(modernize-use-using): this is C. */
  /** Set this to the size of the struct. */
  size_t size;
  /** A context of your own, for a log hook, counters or a memory budget. By default warnings and
   * errors go to syslog(3). */
  rpcrdma_context* context;
  /** The options for each connection, or null for the defaults. With no binding in them, NFS data
   * is placed directly, and a long message of another program travels whole in one chunk. */
  const rpcrdma_connection_options* transport;
  /** For a CLIENT with no binding of its own: the longest reply, RPC header included, where NFS
   * sets no bound. The default is the longest payload plus 8 KiB. Each such call holds this much
   * memory and opens it to the server, unless it fits inline. So a true bound makes small calls
   * cheaper. */
  size_t max_reply;
  /** For a CLIENT: how many connections its threads' calls are spread over, up to 16. The default
   * is 1. */
  size_t connections;
} rpcrdma_tirpc_options;

/**
 * Listens on `url`, which is `rdma://host[:port]` or `iwarp://host[:port]`. Register programs with
 * `svc_reg(xprt, program, version, dispatch, NULL)`, and end with `svc_destroy`, which waits up to
 * a second for replies that are on their way. Returns null on the errors of
 * `rpcrdma_server_create`, and with UNSUPPORTED if the next free descriptor is too high for
 * libtirpc to poll. libtirpc fixes that limit when it is first used.
 *
 * The one handle serves every connection, from the thread that runs `svc_run` or polls
 * `svc_pollfd`. `xp_tp` is the URL, and `xp_port` the port, that it really listens on. `xp_fd` is a
 * stream socket that is only good for polling: for the caller's address, use `svc_getrpccaller`.
 *
 * `svc_sendreply` copies the results. If a dispatch routine returns without any reply, the call
 * gets SYSTEM_ERR, since credits return only in replies. RPCSEC_GSS calls get AUTH_REJECTEDCRED.
 */
RPCRDMA_API SVCXPRT* rpcrdma_svc_create(const char* url, const rpcrdma_tirpc_options* options);

/**
 * Connects to `url`, and waits until the connection is up. End with `clnt_destroy`. On an error of
 * setting up, such as REFUSED or NO_DEVICE, it returns null and also sets `rpc_createerr`.
 *
 * Threads may call on one handle at once. After a lost connection the next call connects again, and
 * no call is sent twice. Besides the server's verdicts, `clnt_call` gives these:
 *
 * | Status          | Detail      | Meaning                                                    |
 * |-----------------|-------------|------------------------------------------------------------|
 * | `RPC_TIMEDOUT`  |             | The time-out passed.                                       |
 * | `RPC_CANTSEND`  |             | The call was not sent, and `re_errno` says why.            |
 * | `RPC_CANTSEND`  | EMSGSIZE    | The call is too long.                                      |
 * | `RPC_CANTSEND`  | EOPNOTSUPP  | The time-out is zero, but every call here needs a reply.   |
 * | `RPC_CANTRECV`  |             | The call was sent, and may have run.                       |
 * | `RPC_CANTRECV`  | EMSGSIZE    | The server answered ERR_CHUNK.                             |
 * | `RPC_AUTHERROR` | AUTH_FAILED | `cl_auth` is RPCSEC_GSS, which this handle does not carry. |
 *
 * A time-out above libtirpc's 100,000,000 seconds counts as that many. As on TCP, a negative one
 * means the handle's last time-out, and `clnt_destroy` waits for the calls of other threads.
 *
 * `clnt_control` gets and sets the time-out, XID, program and version, and gets the server's
 * address. It fails for the rest, such as CLGET_FD.
 */
RPCRDMA_API CLIENT* rpcrdma_clnt_create(const char* url, rpcprog_t program, rpcvers_t version,
                                        const rpcrdma_tirpc_options* options);

/** Tells the local rpcbind that `xprt`, from `rpcrdma_svc_create`, serves a program. The entry has
 * the netid "rdma" or "rdma6", and replaces any earlier one. Any thread may call this, and it
 * blocks. It gives REFUSED if rpcbind does not run or says no. */
RPCRDMA_API int rpcrdma_rpcb_set(const SVCXPRT* xprt, rpcprog_t program, rpcvers_t version);
/** Removes the entry that `rpcrdma_rpcb_set` made, and leaves those of other netids. It blocks and
 * fails as that function does. */
RPCRDMA_API int rpcrdma_rpcb_unset(const SVCXPRT* xprt, rpcprog_t program, rpcvers_t version);

#ifdef __cplusplus
}
#endif

#endif
