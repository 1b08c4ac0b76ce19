// SPDX-License-Identifier: BSD-3-Clause
#include "server/object.hpp"

#include <fcntl.h>
#include <sys/sysmacros.h>

#include <mutex>
#include <utility>

namespace nfs3 {
namespace {

/// Keeps a change of mode out of the moment for which `open` widens one.
std::mutex mode_mutex;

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

nfsstat3 status_of(int error_number) noexcept {
  static constexpr std::pair<int, nfsstat3> table[] = {{ENOENT, NFS3ERR_NOENT},
                                                       {EPERM, NFS3ERR_PERM},
                                                       {ENXIO, NFS3ERR_NXIO},
                                                       {EACCES, NFS3ERR_ACCES},
                                                       {ETXTBSY, NFS3ERR_ACCES},
                                                       {EBUSY, NFS3ERR_ACCES},
                                                       {EEXIST, NFS3ERR_EXIST},
                                                       {EXDEV, NFS3ERR_XDEV},
                                                       {ENODEV, NFS3ERR_NODEV},
                                                       {ENOTDIR, NFS3ERR_NOTDIR},
                                                       {EISDIR, NFS3ERR_ISDIR},
                                                       {EINVAL, NFS3ERR_INVAL},
                                                       {EFBIG, NFS3ERR_FBIG},
                                                       {ENOSPC, NFS3ERR_NOSPC},
                                                       {EROFS, NFS3ERR_ROFS},
                                                       {EMLINK, NFS3ERR_MLINK},
                                                       {ENAMETOOLONG, NFS3ERR_NAMETOOLONG},
                                                       {ENOTEMPTY, NFS3ERR_NOTEMPTY},
                                                       {EDQUOT, NFS3ERR_DQUOT},
                                                       {ESTALE, NFS3ERR_STALE},
                                                       {EOPNOTSUPP, NFS3ERR_NOTSUPP},
                                                       // These pass: the client tries again later.
                                                       {EAGAIN, NFS3ERR_JUKEBOX},
                                                       {ENOMEM, NFS3ERR_JUKEBOX},
                                                       {EMFILE, NFS3ERR_JUKEBOX},
                                                       {ENFILE, NFS3ERR_JUKEBOX},
                                                       {EINTR, NFS3ERR_JUKEBOX}};
  for (const auto& [number, status] : table)
    if (number == error_number)
      return status;
  return NFS3ERR_IO;
}

nfstime3 to_nfs(const timespec& time) noexcept {
  return {static_cast<uint32>(time.tv_sec), static_cast<uint32>(time.tv_nsec)};
}

object::object(unique_fd path) : path_(std::move(path)) { refresh(); }

void object::refresh() { checked(::fstat(fd(), &status_)); }

std::string object::proc_path() const { return "/proc/self/fd/" + std::to_string(fd()); }

unique_fd object::open(int flags) const {
  require(is(S_IFREG) || is(S_IFDIR), NFS3ERR_INVAL);
  // Relative to this descriptor, the kernel has one name to look up and not four.
  static const unique_fd descriptors(::open("/proc/self/fd", O_PATH | O_CLOEXEC));
  const auto attempt = [&] { // With O_NONBLOCK, a local program's lease cannot stall us.
    return ::openat(descriptors.get(), std::to_string(fd()).c_str(),
                    flags | O_CLOEXEC | O_NONBLOCK);
  };
  const int opened = attempt();
  if (opened >= 0 || errno != EACCES || status_.st_uid != ::geteuid())
    return unique_fd(checked(opened));

  // Only a server that is not root comes here.
  const std::scoped_lock held(mode_mutex);
  const std::string path = proc_path();
  struct stat now{};
  checked(::fstat(fd(), &now));
  require(::chmod(path.c_str(), now.st_mode | S_IRUSR | S_IWUSR) == 0, NFS3ERR_ACCES);
  unique_fd file(attempt());
  const nfsstat3 why = status_of(errno);
  checked(::chmod(path.c_str(), now.st_mode));
  require(static_cast<bool>(file), why);
  return file;
}

void object::set_mode(mode_t mode) const {
  const std::scoped_lock held(mode_mutex);
  checked(::chmod(proc_path().c_str(), mode & ALLPERMS));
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
          .fileid = status_.st_ino,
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
