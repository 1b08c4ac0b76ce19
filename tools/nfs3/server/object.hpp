// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nfs3/server/handle.hpp"
#include "nfs3/server/opening.hpp"
#include "nfs3/server/status.hpp"
#include "posix/descriptor.hpp"

#include <sys/stat.h>

#include <string>

namespace nfs3 {

/// A file of any type, held by an O_PATH descriptor. That opens nothing, so a device or a FIFO
/// never learns of it, and a symlink is not followed.
class object {
public:
  explicit object(rpcrdma::posix::descriptor path);

  [[nodiscard]] int fd() const noexcept { return path_.get(); }
  /// As of construction or the last `refresh`.
  [[nodiscard]] const struct stat& status() const noexcept { return status_; }
  [[nodiscard]] bool is(mode_t type) const noexcept { return (status_.st_mode & S_IFMT) == type; }
  void refresh();

  /// Whether the kernel grants this thread's user all of `wanted`: R_OK, W_OK and X_OK, or-ed.
  [[nodiscard]] bool allows(int wanted) const;
  /// A name for exactly this file, for system calls that take no O_PATH descriptor.
  [[nodiscard]] std::string proc_path() const;
  /// Opens a regular file or a directory.
  [[nodiscard]] rpcrdma::posix::descriptor open(int flags, rights used) const;

  [[nodiscard]] fattr3 attributes() const noexcept;
  [[nodiscard]] post_op_attr post_op() const noexcept { return {TRUE, {attributes()}}; }
  /// The attributes as last seen, and as they are now.
  [[nodiscard]] wcc_data changes();

  /// What the client knows it by. `export_tree` sets it.
  handle_fields handle;

private:
  rpcrdma::posix::descriptor path_;
  struct stat status_{};
};

nfstime3 to_nfs(const timespec& time) noexcept;

} // namespace nfs3
