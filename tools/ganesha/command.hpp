// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"

namespace rpcrdma::cli {

/// `rpcrdma ganesha`.
action declare_ganesha(CLI::App& app);

} // namespace rpcrdma::cli
