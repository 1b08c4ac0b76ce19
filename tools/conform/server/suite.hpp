// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "conform/report.hpp"
#include "conform/server/server_under_test.hpp"

namespace rpcrdma::conform::server_mode {

[[nodiscard]] std::vector<case_info> case_list();

/// Where outcomes go. `report` is one.
struct outcome_sink {
  std::function<bool(std::string_view id)> wants;
  std::function<void(std::string_view id, outcome result)> add;
  std::function<void(std::string reason)> stop;
};

/// Runs the wanted cases, and removes what they made, however they end. Throws with the cause if
/// the server cannot be reached or the export cannot be used.
void run_cases(harness& tester, const settings& chosen, const outcome_sink& results);
void run_cases(harness& tester, const settings& chosen, report& results);

} // namespace rpcrdma::conform::server_mode
