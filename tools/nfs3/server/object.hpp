// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "protocol/unique_fd.hpp"

#include <nfs3.h>

#include <sys/stat.h>

#include <cerrno>
#include <exception>
#include <string>

namespace nfs3 {

/// Ends a procedure with this status.
struct failure : std::exception {
  explicit failure(nfsstat3 why) noexcept : status(why) {}
  nfsstat3 status;
};

inline void require(bool condition, nfsstat3 otherwise) {
  if (!condition)
    throw failure(otherwise);
}

nfsstat3 status_of(int error_number) noexcept;

/// The result of a system call, unless that failed.
template <class T> T checked(T result) {
  if (result < 0)
    throw failure(status_of(errno));
  return result;
}

/// A file of any type, held by an O_PATH descriptor. That opens nothing, so a device or a FIFO
/// never learns of it, and a symlink is not followed.
class object {
public:
  explicit object(unique_fd path);

  [[nodiscard]] int fd() const noexcept { return path_.get(); }
  /// As of construction or the last `refresh`.
  [[nodiscard]] const struct stat& status() const noexcept { return status_; }
  [[nodiscard]] bool is(mode_t type) const noexcept { return (status_.st_mode & S_IFMT) == type; }
  void refresh();

  /// A name for exactly this file, for system calls that take no O_PATH descriptor.
  [[nodiscard]] std::string proc_path() const;
  /// Opens a regular file or a directory. As on any NFS server, the owner may do so whatever the
  /// mode says: the client checked that at its own open(), and may have changed it since.
  [[nodiscard]] unique_fd open(int flags) const;
  void set_mode(mode_t mode) const;

  [[nodiscard]] fattr3 attributes() const noexcept;
  [[nodiscard]] post_op_attr post_op() const noexcept { return {TRUE, {attributes()}}; }
  /// The attributes as last seen, and as they are now.
  [[nodiscard]] wcc_data changes();

private:
  unique_fd path_;
  struct stat status_{};
};

nfstime3 to_nfs(const timespec& time) noexcept;

} // namespace nfs3
