// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The two ways in which the server opens a file, with the caller's rights or with its own.
//
// NFS needs the server's own rights twice. A handle reaches its file whatever the modes of the
// directories above it. And a file's owner may read and write it whatever its mode, because the
// client checked that at open() and the mode may have changed since.
//
// Root has capabilities for this. Another user has them over its own files inside a user namespace,
// so such a server keeps a helper process in one. The server cannot move there itself, as it would
// then see every other owner as 65534.

#include "posix/descriptor.hpp"

#include <sys/stat.h>

#include <cstdint>

namespace nfs3 {

enum class rights : std::uint8_t { of_caller, of_server };

/// Starts the helper, if the server is not root and the system allows user namespaces. It forks, so
/// call it before there is a second thread. The helper ends when the server does.
void start_opening_helper();
/// Whether the server's rights open this file whatever its mode.
[[nodiscard]] bool server_overrides_mode(const struct stat& file) noexcept;

/// Opens `path` with O_PATH, through no symlink and no mount point. A failure sets errno.
[[nodiscard]] rpcrdma::posix::descriptor open_beneath(int directory, const char* path, rights used);
/// Opens the file of an O_PATH descriptor. A failure sets errno.
[[nodiscard]] rpcrdma::posix::descriptor reopen(int file, int flags, rights used);

} // namespace nfs3
