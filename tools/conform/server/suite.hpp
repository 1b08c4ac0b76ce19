// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "conform/report.hpp"
#include "conform/server/site.hpp"

namespace rpcrdma::conform::server_mode {

[[nodiscard]] std::vector<case_info> case_list();

/// Where outcomes go. `report` is one.
struct audience {
  std::function<bool(std::string_view id)> wants;
  std::function<void(std::string_view id, outcome result)> add;
  std::function<void(std::string reason)> stop;
};

/// Runs the wanted cases, and removes what they made, however they end. Throws with the cause if
/// the server cannot be reached or the export cannot be used.
void run_cases(bench& home, const settings& chosen, const audience& results);
void run_cases(bench& home, const settings& chosen, report& results);

} // namespace rpcrdma::conform::server_mode
