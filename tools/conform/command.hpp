// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"

namespace rpcrdma::cli {

/// `rpcrdma conform`: tests another implementation against the RFCs.
action declare_conform(CLI::App& app);

} // namespace rpcrdma::cli
