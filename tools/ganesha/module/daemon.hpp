// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the module uses of Ganesha itself. Ganesha's headers are not packaged, so this is only
// functions that take no structure.

#include <rpcrdma/context.hpp>

#include <string_view>

namespace rpcrdma::ganesha {

/// False in another program that uses libntirpc.
[[nodiscard]] bool is_in_ganesha() noexcept;

/// Writes a line to Ganesha's log, at WARN for a warning or an error, and otherwise at EVENT.
void log(log_level level, std::string_view line);

/// Returns once Ganesha is ready for calls.
void wait_for_ganesha() noexcept;

} // namespace rpcrdma::ganesha
