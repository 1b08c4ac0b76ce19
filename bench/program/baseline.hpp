// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// An earlier run's --json, to compare this run with.

#include "program/results.hpp"

#include <map>

namespace rpcrdma::bench {

class baseline {
public:
  /// Throws unless the file holds the results of `compare` or `nfs`.
  explicit baseline(std::string path);

  /// Gives each result for the same workload and contender its `baseline`. A server that is not
  /// found by its URL is found by its scheme, if only one is left with that. Throws if none is
  /// found.
  void apply_to(comparison& results) const;
  /// Throws unless one of these workloads is in it.
  void require_any_of(const std::vector<workload>& loads) const;

private:
  [[nodiscard]] const workload_result* result_of(const workload& load) const;

  std::string path_;
  std::map<std::string, std::string> settings_;
  std::vector<workload_result> results_; ///< Their rounds have only what can decide a workload.
};

} // namespace rpcrdma::bench
