// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"

namespace rpcrdma::conform::server_mode {

/// `rpcrdma conform server`.
cli::action declare(CLI::App& app);

} // namespace rpcrdma::conform::server_mode
