// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The statuses of NFSv3 (RFC 1813) and NFSv4.1 (RFC 8881), which agree wherever both have a number.

#include <cstdint>
#include <stdexcept>
#include <string>

namespace nfs3 {

/// The server answered with this status. The message has it in the words of `strerror`.
struct status_error : std::runtime_error {
  status_error(const std::string& subject, std::uint32_t why);
  std::uint32_t status;
};

/// The name that a status has in this version of NFS, and its likely cause.
[[nodiscard]] std::string explain_status(std::uint32_t version, std::uint32_t status);

} // namespace nfs3
