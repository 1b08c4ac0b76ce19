// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"

namespace rpcrdma::cli {

/// `rpcrdma ping`: NULL calls, their round-trip times, and what the connection negotiated.
action declare_ping(CLI::App& app);

} // namespace rpcrdma::cli
