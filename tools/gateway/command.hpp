// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"

namespace rpcrdma::cli {

/// `rpcrdma gateway`: relays between RPC-over-RDMA and RPC on TCP. See docs/gateway.md.
action declare_gateway(CLI::App& app);

} // namespace rpcrdma::cli
