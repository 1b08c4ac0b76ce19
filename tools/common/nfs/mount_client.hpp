// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The client side of MOUNT version 3, on TCP. Every function blocks, for a few seconds at most per
// exchange, and throws `std::runtime_error` with a line that names the cause.

#include <rpcrdma/address.hpp>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace nfs3 {

inline constexpr std::uint16_t default_mount_port = 20048;

/// The bytes of a file handle.
using file_handle = std::string;

struct mount_point {
  file_handle root;
  std::string path;               ///< What was mounted.
  std::vector<std::string> below; ///< The names that lead from there to the path asked for.
};

/// The body of an AUTH_SYS credential for this process's user.
std::vector<std::byte> own_auth_sys();

/// The root handle of the export `path` on the host of `server`. With no `mount_port` it asks that
/// host's rpcbind, then tries 20048.
file_handle mount_export(const rpcrdma::url& server, const std::string& path,
                         std::optional<std::uint16_t> mount_port = {});

/// Mounts the longest leading part of `server.path` that the server accepts.
mount_point mount_above(const rpcrdma::url& server, std::optional<std::uint16_t> mount_port = {});

} // namespace nfs3
