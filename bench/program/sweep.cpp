// SPDX-License-Identifier: BSD-3-Clause
#include "program/sweep.hpp"

#include "common/console.hpp"
#include "load/host.hpp"

#include <fmt/format.h>

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>

namespace rpcrdma::bench {

std::vector<workload> workloads_of(const sweep_options& options) {
  std::vector<workload> loads;
  workload load = options.client.load;
  for (const operation op : options.operations) {
    std::vector<unsigned> depths = options.depths;
    if (depths.empty())
      depths = has_payload(op) ? std::vector{1U, 8U} : std::vector{1U, 8U, 64U};
    for (const std::size_t size : has_payload(op) ? options.sizes : std::vector<std::size_t>{0})
      for (const unsigned depth : depths)
        for (const unsigned connections : options.connections) {
          load.op = op;
          load.size = size;
          load.depth = depth;
          load.connections = connections;
          loads.push_back(load);
        }
  }
  return loads;
}

progress_line::progress_line() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

void progress_line::begin(std::size_t number, std::size_t total, const workload& load) {
  heading_ = fmt::format("[{}/{}] {}", number, total, title_of(load));
  if (is_terminal_)
    show(heading_);
  else
    cli::say(heading_);
}

void progress_line::round(unsigned number, unsigned total) const {
  show(fmt::format("{}: round {} of {}", heading_, number, total));
}

void progress_line::show(std::string_view line) const {
  if (is_terminal_)
    std::cerr << "\r\033[K" << line;
}

void interleave(workload_result& outcome, unsigned rounds, const progress_line& progress,
                const std::function<round_result(std::size_t)>& measure_round) {
  const std::size_t count = outcome.contenders.size();
  for (unsigned round = 0; round < rounds; ++round) {
    progress.round(round + 1, rounds);
    // Every other round runs backwards, so that no one always follows the same contender.
    for (std::size_t turn = 0; turn < count; ++turn) {
      const std::size_t index = round % 2 == 0 ? turn : count - 1 - turn;
      const round_result result = measure_round(index);
      outcome.contenders[index].rounds.push_back(result.measured);
      if (!result.negotiated.empty())
        outcome.contenders[index].detail = result.negotiated;
    }
  }
}

presenter::presenter(const sweep_options& options) : options_(options) {
  if (!options.baseline.empty())
    baseline_.emplace(options.baseline);
  if (options.report.empty())
    return;
  // An older report stays until there is a new one.
  std::error_code ignored;
  if (std::filesystem::equivalent(options.report, options.baseline, ignored))
    throw exception(errc::bad_option, "--report would overwrite the baseline " + options.baseline);
  const bool is_new = !exists(std::filesystem::symlink_status(options.report, ignored));
  if (!std::ofstream(options.report, std::ios::app))
    throw_errno("cannot write " + options.report);
  if (is_new)
    std::filesystem::remove(options.report, ignored);
}

void presenter::expect(const std::vector<workload>& loads) const {
  if (baseline_)
    baseline_->require_any_of(loads);
}

void presenter::expect(comparison unmeasured) const {
  if (baseline_)
    baseline_->apply_to(unmeasured);
}

int presenter::show(comparison results) const {
  std::vector<std::string> failures;
  try {
    if (baseline_)
      baseline_->apply_to(results);
  } catch (const std::runtime_error& unmatched) { // The figures are still worth having.
    failures.emplace_back(unmatched.what());
  }
  if (options_.json)
    fmt::print("{}", to_json(results));
  else
    fmt::print("{}", options_.csv ? to_csv(results) : to_text(results));
  cli::flush_output();
  if (!options_.report.empty()) {
    std::ofstream page(options_.report);
    if (!(page << to_html(results) << std::flush))
      throw_errno("cannot write " + options_.report);
  }

  for (const workload_result& one : results.workloads)
    for (const contender_result& each : one.contenders)
      if (const auto since = one.change_of(each); since && since->is_loss())
        failures.push_back(
            fmt::format("{}: {} is {:.0f}% slower than in the baseline, which is beyond the spread",
                        title_of(one.load), each.name, (1 - since->speedup) * 100));
  for (const std::string& line : failures)
    cli::say(line);
  return failures.empty() ? 0 : 1;
}

} // namespace rpcrdma::bench
