// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "conform/bench.hpp"
#include "conform/report.hpp"

namespace rpcrdma::conform::client_mode {

struct settings {
  url listen;
  std::uint16_t mount_port = 20048;
  std::string command;
  double run_timeout = 30; ///< Seconds, like `wait`.
  double wait = 300;
  bench_flags bench;
  report_flags report;
};

/// Lists or runs the chosen cases. Returns the exit status.
int run_suite(const settings& chosen);

} // namespace rpcrdma::conform::client_mode
