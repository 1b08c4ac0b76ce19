/* SPDX-License-Identifier: BSD-3-Clause */

/* Ganesha 4.3 only calls back for delegations and layouts, which none of its local file system
 * modules has. Preloaded ahead of ours, this has it send CB_NULL on each NFSv4.1 backchannel that
 * it sets up, by the same functions of libntirpc as its other callbacks. It logs the outcome. */
#define _GNU_SOURCE /* NOLINT(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */
#include <rpc/clnt.h>
#include <rpc/rpc.h>

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

/* The programs that start Ganesha have no libntirpc. */
#pragma weak __ntirpc_pkg_params
#pragma weak _null_auth
#pragma weak authnone_ncreate
#pragma weak clnt_req_release
#pragma weak clnt_req_setup
#pragma weak clnt_req_wait_reply

/* NOLINTNEXTLINE(readability-identifier-naming): Ganesha's log. */
__attribute__((weak)) void DisplayLogComponentLevel(int component, const char* file, int line,
                                                    const char* function, int level,
                                                    const char* format, ...);

static bool xdr_nothing(XDR* stream, void* value) {
  (void)stream;
  (void)value;
  return true;
}

static void* call_back(void* handle) {
  sleep(1); /* The client is ready once it has the reply to CREATE_SESSION. */
  struct clnt_req* call = mem_zalloc(sizeof *call);
  clnt_req_fill(call, handle, authnone_ncreate(), 0, xdr_nothing, NULL, xdr_nothing, NULL);
  enum clnt_stat status = clnt_req_setup(call, (struct timespec){.tv_sec = 10});
  if (status == RPC_SUCCESS)
    status = CLNT_CALL_WAIT(call);
  DisplayLogComponentLevel(0, __FILE__, __LINE__, __func__, 5, "CB_NULL ended with status %d",
                           status);
  clnt_req_release(call);
  CLNT_RELEASE((CLIENT*)handle, CLNT_RELEASE_FLAG_NONE);
  return NULL;
}

CLIENT* clnt_vc_ncreate_svc(const SVCXPRT* xprt, const rpcprog_t program, const rpcvers_t version,
                            const uint32_t flags) {
  CLIENT* (*next)(const SVCXPRT*, rpcprog_t, rpcvers_t, uint32_t) = NULL;
  *(void**)&next = dlsym(RTLD_NEXT, "clnt_vc_ncreate_svc");
  CLIENT* handle = next(xprt, program, version, flags);
  CLNT_REF(handle, CLNT_REF_FLAG_NONE);
  pthread_t thread;
  if (pthread_create(&thread, NULL, call_back, handle) == 0)
    pthread_detach(thread);
  return handle;
}
