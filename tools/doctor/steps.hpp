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

struct walk_result {
  /// Name, route, device, connect, negotiation and NULL call. Those after a finding are skipped.
  std::vector<entry> steps;
  /// A step is still blocked in the resolver or the kernel, on a thread of its own. The process
  /// has to end without running destructors.
  bool abandoned = false;
};

[[nodiscard]] walk_result walk_to(const target& goal, const machine& host);

} // namespace rpcrdma::doctor
