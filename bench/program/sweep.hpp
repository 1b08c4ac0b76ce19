// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What `compare` and `nfs` do alike: they sweep workloads, interleave rounds, and show the results.

#include "program/baseline.hpp"
#include "program/commands.hpp"

#include <functional>
#include <optional>

namespace rpcrdma::bench {

/// Every combination of the lists in `options`. They are not validated.
std::vector<workload> workloads_of(const sweep_options& options);

/// One line that is rewritten on a terminal; elsewhere, a line for each workload.
class progress_line {
public:
  progress_line();
  progress_line(const progress_line&) = delete;
  progress_line& operator=(const progress_line&) = delete;
  ~progress_line() { show(""); }

  void begin(std::size_t number, std::size_t total, const workload& load);
  void round(unsigned number, unsigned total) const;

private:
  void show(std::string_view line) const;

  bool is_terminal_;
  std::string heading_;
};

/// Gives each contender its rounds. `measure_round` runs one for the contender with that index.
void interleave(workload_result& outcome, unsigned rounds, const progress_line& progress,
                const std::function<round_result(std::size_t)>& measure_round);

/// Where the results go. It finds a fault with the report or the baseline before any round has run.
class presenter {
public:
  explicit presenter(const sweep_options& options);

  /// Each throws if there is a baseline with which nothing could be compared.
  void expect(const std::vector<workload>& loads) const;
  void expect(comparison unmeasured) const;
  /// Returns the exit status, which is 1 after a loss against the baseline.
  [[nodiscard]] int show(comparison results) const;

private:
  const sweep_options& options_;
  std::optional<baseline> baseline_;
};

} // namespace rpcrdma::bench
