// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The options of `rpcrdma ganesha`. The command checks them, and puts them in an environment
// variable. The module parses that again inside Ganesha.

#include "common/command_line.hpp"

#include <cstddef>
#include <optional>
#include <vector>

namespace rpcrdma::ganesha {

inline constexpr const char* options_variable = "RPCRDMA_GANESHA";

struct settings {
  std::vector<url> listen;
  std::size_t max_connections = 4096;
  std::optional<url> metrics;
  bool stats = false;
  cli::transport_flags transport;
  cli::thread_flags threads;
};

void add_settings(CLI::App& app, settings& config);

} // namespace rpcrdma::ganesha
