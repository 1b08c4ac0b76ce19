/* SPDX-License-Identifier: BSD-3-Clause */

/* An NFSv3 client from rpcgen's stubs. It writes up to 1 MiB of SOURCE to the file NAME in one
 * call, reads it back in one, compares, and prints the library's counters.
 *
 *   rpcgen_nfs3_client URL MOUNT_URL EXPORT NAME SOURCE
 */
#include "counters.h"
#include "mount3.h"
#include "nfs3.h"
#include "tcp.h"

#include <string.h>

/* Every result starts with its status, where 0 is success. */
static void* checked(void* result, CLIENT* client, const char* step) {
  if (result == NULL)
    errx(1, "%s (%s)", clnt_sperror(client, step), rpcrdma_last_error()->detail);
  if (*(int*)result != 0)
    errx(1, "%s: status %d", step, *(int*)result);
  return result;
}

static CLIENT* as_this_user(CLIENT* client, const char* url) {
  if (client == NULL)
    errx(1, "%s (%s)", clnt_spcreateerror(url), rpcrdma_last_error()->detail);
  client->cl_auth = authunix_create_default();
  return client;
}

static void disconnect(CLIENT* client) {
  auth_destroy(client->cl_auth);
  clnt_destroy(client);
}

static nfs_fh3 mount_export(const char* url, char* path) {
  CLIENT* client = as_this_user(tcp_connect(url, MOUNT_PROGRAM, MOUNT_V3), url);
  const mountres3* mounted = checked(mountproc3_mnt_3(&path, client), client, "MNT");
  const fhandle3 handle = mounted->mountres3_u.mountinfo.fhandle;
  disconnect(client);
  return (nfs_fh3){{handle.fhandle3_len, handle.fhandle3_val}};
}

int main(int argc, char** argv) {
  static char data[1 << 20];
  if (argc != 6)
    errx(2, "usage: rpcgen_nfs3_client URL MOUNT_URL EXPORT NAME SOURCE");
  FILE* source = fopen(argv[5], "rb");
  if (source == NULL)
    err(1, "%s", argv[5]);
  const u_int length = (u_int)fread(data, 1, sizeof data, source);
  fclose(source);

  const rpcrdma_tirpc_options options = {.size = sizeof options,
                                         .context = create_printing_context()};
  CLIENT* client =
      as_this_user(rpcrdma_clnt_create(argv[1], NFS_PROGRAM, NFS_V3, &options), argv[1]);

  CREATE3args create = {.where = {mount_export(argv[2], argv[3]), argv[4]}};
  const CREATE3res* created = checked(nfsproc3_create_3(&create, client), client, "CREATE");
  const nfs_fh3 file = created->CREATE3res_u.resok.obj.post_op_fh3_u.handle;
  WRITE3args write = {file, 0, length, FILE_SYNC, {length, data}};
  checked(nfsproc3_write_3(&write, client), client, "WRITE");
  READ3args read = {file, 0, length};
  const READ3res* result = checked(nfsproc3_read_3(&read, client), client, "READ");

  const READ3resok* returned = &result->READ3res_u.resok;
  if (returned->data.data_len != length || memcmp(returned->data.data_val, data, length) != 0)
    errx(1, "READ returned %u bytes that are not the %u written", returned->data.data_len, length);
  disconnect(client);
  print_counters(options.context);
  rpcrdma_context_destroy(options.context);
  return 0;
}
