// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Finds what a path on the server names. An NFS server leaves symbolic links to its client.

#include "common/nfs/session.hpp"

#include <filesystem>

namespace nfs3 {

struct remote_place {
  std::optional<remote_file> file; ///< Empty if the last name does not exist.
  /// Where that name is. They may be empty if `file` is a directory.
  file_handle directory;
  std::string name;
  bool through_link = false; ///< The last name is the target of a symbolic link.
};

/// Follows symbolic links as a process on the server would, also into another export.
remote_place find_remote(session& server, const rpcrdma::url& host,
                         std::optional<std::uint16_t> mount_port,
                         const std::filesystem::path& path);

} // namespace nfs3
