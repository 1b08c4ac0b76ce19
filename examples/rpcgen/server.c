/* SPDX-License-Identifier: BSD-3-Clause */

/* An ordinary rpcgen server. Without the marked lines it speaks TCP alone.
 *
 *   rpcgen_server tcp://127.0.0.1:7000 iwarp://127.0.0.1:7001 rdma://192.0.2.1
 */
#include "reverse.h"
#include "tcp.h"
#include <rpcrdma/tirpc.h> /* RDMA */

#include <err.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

void reverse_program_1(struct svc_req* request, SVCXPRT* transport); /* From rpcgen -m. */

blob* reverse_1_svc(blob* argument, struct svc_req* request) {
  static char bytes[REVERSE_MAX];
  static blob result = {0, bytes};
  (void)request;
  result.blob_len = argument->blob_len;
  for (u_int at = 0; at < result.blob_len; at++)
    bytes[at] = argument->blob_val[result.blob_len - 1 - at];
  return &result;
}

static SVCXPRT* listen_on(const char* url) {
  if (strncmp(url, "tcp://", 6) != 0) {                 /* RDMA */
    SVCXPRT* transport = rpcrdma_svc_create(url, NULL); /* RDMA */
    if (transport == NULL)                              /* RDMA */
      errx(1, "%s", rpcrdma_last_error()->detail);      /* RDMA */
    return transport;                                   /* RDMA */
  } /* RDMA */
  return tcp_listen(url);
}

/* Prints the URL with the port that the transport really has. */
static void announce(const char* url, const SVCXPRT* transport) {
  char port[8] = "";
  getnameinfo(transport->xp_ltaddr.buf, transport->xp_ltaddr.len, NULL, 0, port, sizeof port,
              NI_NUMERICSERV);
  const char* colon = strrchr(url, ':');
  const int has_port = colon != NULL && strpbrk(colon, "/]") == NULL;
  printf("listening on %.*s:%s\n", has_port ? (int)(colon - url) : (int)strlen(url), url, port);
  fflush(stdout);
}

int main(int argc, char** argv) {
  if (argc < 2 || argv[1][0] == '-')
    errx(2, "usage: rpcgen_server URL...");
  for (int each = 1; each < argc; each++) {
    SVCXPRT* transport = listen_on(argv[each]);
    if (transport == NULL ||
        !svc_reg(transport, REVERSE_PROGRAM, REVERSE_V1, reverse_program_1, NULL))
      errx(1, "cannot serve on %s", argv[each]);
    announce(argv[each], transport);
  }
  svc_run();
  return 1;
}
