/* SPDX-License-Identifier: BSD-3-Clause */

/* An NFSv3 server from rpcgen's stubs and svc_run, which changes identity for each request.
 *
 *   rpcgen_nfs3_server daemon|setfsuid|setresuid|seteuid DIRECTORY TCP_URL RDMA_URL
 *
 * It registers with rpcbind. As "daemon" it is written as most servers are: it has default options,
 * forks once it is listening, and calls setgroups and seteuid. Otherwise it has a context of its
 * own, prints the library's log, and prints its counters at SIGTERM.
 */
#include "counters.h"
#include "mount3.h"
#include "nfs3.h"
#include "tcp.h"

#include <err.h>
#include <grp.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

void nfs_program_3(struct svc_req* request, SVCXPRT* transport);
void mount_program_3(struct svc_req* request, SVCXPRT* transport);

enum { NOBODY = 65534 };

static const char* method;
static bool is_daemon;
static rpcrdma_context* context;
static SVCXPRT* rdma;
static sigset_t stop_signals;

/* Unlike seteuid, this changes the calling thread alone. */
static int thread_seteuid(uid_t uid) { return (int)syscall(SYS_setresuid, -1, uid, -1); }

static void become(uid_t uid) {
  if (is_daemon && uid != 0 && setgroups(0, NULL) != 0)
    err(1, "setgroups");
  if (strcmp(method, "setfsuid") == 0)
    setfsuid(uid);
  else if ((strcmp(method, "setresuid") == 0 ? thread_seteuid(uid) : seteuid(uid)) != 0)
    err(1, "%s", method);
}

static void serve_as_caller(struct svc_req* request, SVCXPRT* transport) {
  const struct authunix_parms* caller = request->rq_clntcred;
  const bool is_user = request->rq_cred.oa_flavor == AUTH_SYS && caller->aup_uid != 0;
  become(is_user ? caller->aup_uid : NOBODY);
  nfs_program_3(request, transport);
  become(0);
}

static void* await_stop(void* unused) {
  int number = 0;
  sigwait(&stop_signals, &number);
  print_counters(context);
  _exit(rpcrdma_rpcb_unset(rdma, NFS_PROGRAM, NFS_V3));
  return unused;
}

int main(int argc, char** argv) {
  if (argc != 5)
    errx(2,
         "usage: rpcgen_nfs3_server daemon|setfsuid|setresuid|seteuid DIRECTORY TCP_URL RDMA_URL");
  method = argv[1];
  is_daemon = strcmp(method, "daemon") == 0;
  if (chdir(argv[2]) != 0)
    err(1, "%s", argv[2]);

  context = create_printing_context();
  const rpcrdma_tirpc_options options = {.size = sizeof options, .context = context};
  SVCXPRT* tcp = tcp_listen(argv[3]);
  rdma = rpcrdma_svc_create(argv[4], is_daemon ? NULL : &options);
  if (rdma == NULL || rpcrdma_rpcb_set(rdma, NFS_PROGRAM, NFS_V3) != 0)
    errx(1, "%s", rpcrdma_last_error()->detail);
  if (!svc_reg(tcp, MOUNT_PROGRAM, MOUNT_V3, mount_program_3, NULL) ||
      !svc_reg(tcp, NFS_PROGRAM, NFS_V3, serve_as_caller, NULL) ||
      !svc_reg(rdma, NFS_PROGRAM, NFS_V3, serve_as_caller, NULL))
    errx(1, "svc_reg failed");

  printf("listening on %s\n", rdma->xp_tp);
  fflush(stdout);
  if (is_daemon && daemon(1, 1) != 0)
    err(1, "daemon");

  /* The library's thread exists by now. If it took this signal, the process would die of it. */
  pthread_t waiter;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
  pthread_create(&waiter, NULL, await_stop, NULL);

  printf("serving as process %d\n", getpid());
  fflush(stdout);
  svc_run();
  return 1;
}
