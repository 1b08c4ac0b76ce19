// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"
#include "doctor/machine.hpp"
#include "doctor/report.hpp"

namespace rpcrdma::doctor {

struct target {
  url server;
  cli::transport_flags transport;
  std::uint32_t program = 100003; ///< NFS.
  std::uint32_t version = 3;
  std::chrono::milliseconds limit{5000}; ///< For each step.
};

/// Adds the steps: name, route, device, connect, negotiation and NULL call. Those after a finding
/// are skipped.
void walk_to(const target& goal, const machine& host, report& out);

} // namespace rpcrdma::doctor
