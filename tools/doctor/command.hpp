// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"

namespace rpcrdma::cli {

/// `rpcrdma doctor`: what keeps RDMA from working on this machine, or with one server.
action declare_doctor(CLI::App& app);

} // namespace rpcrdma::cli
