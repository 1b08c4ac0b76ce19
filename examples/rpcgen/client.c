/* SPDX-License-Identifier: BSD-3-Clause */

/* An ordinary rpcgen client. Without the marked lines it speaks TCP alone.
 *
 *   rpcgen_client iwarp://127.0.0.1:7001 FILE >REVERSED
 */
#include "reverse.h"
#include "tcp.h"
#include <rpcrdma/tirpc.h> /* RDMA */

#include <err.h>
#include <stdio.h>
#include <string.h>

static CLIENT* connect_to(const char* url) {
  if (strncmp(url, "tcp://", 6) != 0)                                   /* RDMA */
    return rpcrdma_clnt_create(url, REVERSE_PROGRAM, REVERSE_V1, NULL); /* RDMA */
  return tcp_connect(url, REVERSE_PROGRAM, REVERSE_V1);
}

static blob read_file(const char* path) {
  static char bytes[REVERSE_MAX + 1];
  FILE* file = fopen(path, "rb");
  const size_t length = file == NULL ? 0 : fread(bytes, 1, sizeof bytes, file);
  if (file == NULL || ferror(file))
    err(1, "%s", path);
  if (length > REVERSE_MAX)
    errx(1, "%s is longer than %d bytes", path, REVERSE_MAX);
  fclose(file);
  return (blob){(u_int)length, bytes};
}

int main(int argc, char** argv) {
  if (argc != 3)
    errx(2, "usage: rpcgen_client URL FILE");
  blob argument = read_file(argv[2]);

  CLIENT* client = connect_to(argv[1]);
  if (client == NULL)
    errx(1, "%s", clnt_spcreateerror(argv[1]));
  blob* result = reverse_1(&argument, client);
  if (result == NULL)
    errx(1, "%s", clnt_sperror(client, argv[1]));

  if ((result->blob_len > 0 && fwrite(result->blob_val, result->blob_len, 1, stdout) != 1) ||
      fflush(stdout) != 0)
    err(1, "standard output");
  clnt_freeres(client, (xdrproc_t)xdr_blob, result);
  clnt_destroy(client);
  return 0;
}
