// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The tables of shapes, one for each version of NFS. A number that a table lacks gives null.

#include "nfs/shape.hpp"

#include <cstdint>
#include <optional>

namespace rpcrdma::nfs {

/// NFSv3 and NFSv4 put no limit on the text of a symbolic link. Servers have PATH_MAX.
inline constexpr std::uint16_t max_link_text = 4096;

namespace v2 {
const operation* find_procedure(std::uint32_t number) noexcept;
}

namespace v3 {
const operation* find_procedure(std::uint32_t number) noexcept;
}

namespace v4 {
/// One table serves every minor version: none may change an operation's XDR (RFC 8178).
const operation* find_operation(std::uint32_t number) noexcept;
/// The longest value of an attribute. Empty if it has no bound, or is unknown.
std::optional<std::uint32_t> longest_attribute(std::uint64_t number) noexcept;
} // namespace v4

} // namespace rpcrdma::nfs
