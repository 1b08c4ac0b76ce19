// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/object.hpp"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include <utility>

namespace nfs3 {
namespace {

ftype3 type_of(mode_t mode) noexcept {
  switch (mode & S_IFMT) {
  case S_IFDIR:
    return NF3DIR;
  case S_IFBLK:
    return NF3BLK;
  case S_IFCHR:
    return NF3CHR;
  case S_IFLNK:
    return NF3LNK;
  case S_IFSOCK:
    return NF3SOCK;
  case S_IFIFO:
    return NF3FIFO;
  default:
    return NF3REG;
  }
}

} // namespace

nfstime3 to_nfs(const timespec& time) noexcept {
  return {static_cast<uint32>(time.tv_sec), static_cast<uint32>(time.tv_nsec)};
}

object::object(rpcrdma::posix::descriptor path) : path_(std::move(path)) { refresh(); }

void object::refresh() { checked(::fstat(fd(), &status_)); }

bool object::allows(int wanted) const {
  // The C library's faccessat() can fall back on a guess that knows nothing of this thread's user.
  if (::syscall(SYS_faccessat2, fd(), "", wanted, AT_EMPTY_PATH | AT_EACCESS) == 0)
    return true;
  require(errno == EACCES || errno == EPERM || errno == EROFS, status_of(errno));
  return false;
}

std::string object::proc_path() const { return "/proc/self/fd/" + std::to_string(fd()); }

rpcrdma::posix::descriptor object::open(int flags, rights used) const {
  require(is(S_IFREG) || is(S_IFDIR), NFS3ERR_INVAL);
  rpcrdma::posix::descriptor opened = reopen(fd(), flags, used);
  checked(opened.get());
  return opened;
}

fattr3 object::attributes() const noexcept {
  return {.type = type_of(status_.st_mode),
          .mode = status_.st_mode & ALLPERMS,
          .nlink = static_cast<uint32>(status_.st_nlink),
          .uid = status_.st_uid,
          .gid = status_.st_gid,
          .size = static_cast<size3>(status_.st_size),
          .used = static_cast<size3>(status_.st_blocks) * S_BLKSIZE,
          .rdev = {major(status_.st_rdev), minor(status_.st_rdev)},
          .fsid = 1, // The export is one file system, whatever number its device gets at boot.
          .fileid = handle.file_number(),
          .atime = to_nfs(status_.st_atim),
          .mtime = to_nfs(status_.st_mtim),
          .ctime = to_nfs(status_.st_ctim)};
}

wcc_data object::changes() {
  const wcc_attr before{static_cast<size3>(status_.st_size), to_nfs(status_.st_mtim),
                        to_nfs(status_.st_ctim)};
  refresh();
  return {{TRUE, {before}}, post_op()};
}

} // namespace nfs3
