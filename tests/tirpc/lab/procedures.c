/* SPDX-License-Identifier: BSD-3-Clause */

/* Enough of NFSv3 and MOUNT to create, write and read files in the current directory. A handle is
 * a file's name. Results are static, as is usual with rpcgen. */
#include "mount3.h"
#include "nfs3.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter): rpcgen sets the signatures.
 */

enum { LONGEST_TRANSFER = 1 << 20 };

static char name[NFS3_FHSIZE + 1];
static char root_name[] = ".";

static const char* name_of(nfs_fh3 handle) {
  snprintf(name, sizeof name, "%.*s", (int)handle.data.data_len, handle.data.data_val);
  return strchr(name, '/') == NULL ? name : "";
}

static nfs_fh3 handle_of(const char* file) {
  static char bytes[NFS3_FHSIZE + 1];
  snprintf(bytes, sizeof bytes, "%s", file);
  return (nfs_fh3){{(u_int)strlen(bytes), bytes}};
}

static nfsstat3 status_of(ssize_t result) {
  if (result >= 0)
    return NFS3_OK;
  if (errno == ENOENT)
    return NFS3ERR_NOENT;
  return errno == EACCES ? NFS3ERR_ACCES : NFS3ERR_IO;
}

static nfsstat3 get_attributes(nfs_fh3 handle, fattr3* attributes) {
  struct stat file;
  if (lstat(name_of(handle), &file) != 0)
    return status_of(-1);
  const nfstime3 changed = {(uint32)file.st_ctim.tv_sec, (uint32)file.st_ctim.tv_nsec};
  *attributes = (fattr3){.type = S_ISDIR(file.st_mode) ? NF3DIR : NF3REG,
                         .mode = file.st_mode & 07777,
                         .nlink = (uint32)file.st_nlink,
                         .uid = file.st_uid,
                         .gid = file.st_gid,
                         .size = (size3)file.st_size,
                         .fileid = file.st_ino,
                         .mtime = changed,
                         .ctime = changed};
  return NFS3_OK;
}

GETATTR3res* nfsproc3_getattr_3_svc(GETATTR3args* argp, struct svc_req* rqstp) {
  static GETATTR3res result;
  result.status = get_attributes(argp->object, &result.GETATTR3res_u.resok.obj_attributes);
  return &result;
}

SETATTR3res* nfsproc3_setattr_3_svc(SETATTR3args* argp, struct svc_req* rqstp) {
  static SETATTR3res result;
  const set_size3 size = argp->new_attributes.size;
  result.status =
      status_of(size.set_it ? truncate(name_of(argp->object), (off_t)size.set_size3_u.size) : 0);
  return &result;
}

LOOKUP3res* nfsproc3_lookup_3_svc(LOOKUP3args* argp, struct svc_req* rqstp) {
  static LOOKUP3res result;
  LOOKUP3resok found = {.object = handle_of(argp->what.name),
                        .obj_attributes = {.attributes_follow = TRUE}};
  result = (LOOKUP3res){
      .status = get_attributes(found.object, &found.obj_attributes.post_op_attr_u.attributes)};
  if (result.status == NFS3_OK)
    result.LOOKUP3res_u.resok = found;
  return &result;
}

ACCESS3res* nfsproc3_access_3_svc(ACCESS3args* argp, struct svc_req* rqstp) {
  static ACCESS3res result;
  result.ACCESS3res_u.resok.access = argp->access; /* The operation itself will tell. */
  return &result;
}

READ3res* nfsproc3_read_3_svc(READ3args* argp, struct svc_req* rqstp) {
  static char bytes[LONGEST_TRANSFER];
  static READ3res result;
  const size_t wanted = argp->count < sizeof bytes ? argp->count : sizeof bytes;
  const int file = open(name_of(argp->file), O_RDONLY | O_NOFOLLOW);
  const ssize_t count = file < 0 ? -1 : pread(file, bytes, wanted, (off_t)argp->offset);
  result = (READ3res){.status = status_of(count)};
  if (count >= 0)
    result.READ3res_u.resok = (READ3resok){
        .count = (count3)count, .eof = (size_t)count < wanted, .data = {(u_int)count, bytes}};
  close(file);
  return &result;
}

WRITE3res* nfsproc3_write_3_svc(WRITE3args* argp, struct svc_req* rqstp) {
  static WRITE3res result;
  const int file = open(name_of(argp->file), O_WRONLY | O_NOFOLLOW | O_SYNC);
  const ssize_t count =
      file < 0 ? -1 : pwrite(file, argp->data.data_val, argp->data.data_len, (off_t)argp->offset);
  result = (WRITE3res){.status = status_of(count)};
  if (count >= 0)
    result.WRITE3res_u.resok = (WRITE3resok){.count = (count3)count, .committed = FILE_SYNC};
  close(file);
  return &result;
}

CREATE3res* nfsproc3_create_3_svc(CREATE3args* argp, struct svc_req* rqstp) {
  static CREATE3res result;
  const nfs_fh3 handle = handle_of(argp->where.name);
  const int file = open(name_of(handle), O_WRONLY | O_CREAT | O_NOFOLLOW, 0644);
  result = (CREATE3res){.status = status_of(file)};
  if (file >= 0)
    result.CREATE3res_u.resok.obj = (post_op_fh3){TRUE, {handle}};
  close(file);
  return &result;
}

FSINFO3res* nfsproc3_fsinfo_3_svc(FSINFO3args* argp, struct svc_req* rqstp) {
  static FSINFO3res result;
  /* As real servers do, to keep a datagram transport to what it can carry. */
  int type = 0;
  socklen_t size = sizeof type;
  getsockopt(rqstp->rq_xprt->xp_fd, SOL_SOCKET, SO_TYPE, &type, &size);
  const uint32 most = type == SOCK_STREAM ? LONGEST_TRANSFER : 32768;
  result.FSINFO3res_u.resok = (FSINFO3resok){.rtmax = most,
                                             .rtpref = most,
                                             .wtmax = most,
                                             .wtpref = most,
                                             .dtpref = 4096,
                                             .maxfilesize = INT64_MAX};
  return &result;
}

PATHCONF3res* nfsproc3_pathconf_3_svc(PATHCONF3args* argp, struct svc_req* rqstp) {
  static PATHCONF3res result = {.PATHCONF3res_u.resok = {.linkmax = 1, .name_max = NFS3_FHSIZE}};
  return &result;
}

mountres3* mountproc3_mnt_3_svc(dirpath* argp, struct svc_req* rqstp) {
  static int flavor = AUTH_SYS;
  static mountres3 result = {MNT3_OK, {{{1, root_name}, {1, &flavor}}}};
  return &result;
}

#define UNSUPPORTED(procedure, TYPE)                                                               \
  TYPE##3res * nfsproc3_##procedure##_3_svc(TYPE##3args * argp, struct svc_req * rqstp) {          \
    static TYPE##3res result = {.status = NFS3ERR_NOTSUPP};                                        \
    return &result;                                                                                \
  }
UNSUPPORTED(readlink, READLINK)
UNSUPPORTED(mkdir, MKDIR)
UNSUPPORTED(symlink, SYMLINK)
UNSUPPORTED(mknod, MKNOD)
UNSUPPORTED(remove, REMOVE)
UNSUPPORTED(rmdir, RMDIR)
UNSUPPORTED(rename, RENAME)
UNSUPPORTED(link, LINK)
UNSUPPORTED(readdir, READDIR)
UNSUPPORTED(readdirplus, READDIRPLUS)
UNSUPPORTED(fsstat, FSSTAT)
UNSUPPORTED(commit, COMMIT)

#define EMPTY_RESULT(function, Result, Argument)                                                   \
  Result* function##_3_svc(Argument* argp, struct svc_req* rqstp) {                                \
    static void* nothing;                                                                          \
    return (Result*)&nothing;                                                                      \
  }
EMPTY_RESULT(nfsproc3_null, void, void)
EMPTY_RESULT(mountproc3_null, void, void)
EMPTY_RESULT(mountproc3_dump, mountlist, void)
EMPTY_RESULT(mountproc3_umnt, void, dirpath)
EMPTY_RESULT(mountproc3_umntall, void, void)
EMPTY_RESULT(mountproc3_export, exports, void)

/* NOLINTEND(misc-unused-parameters,readability-non-const-parameter) */
