// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What was measured, and the ways to show it.

#include "contenders/contenders.hpp"
#include "load/driver.hpp"

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace rpcrdma::bench {

using metric = double figures::*;

struct spread {
  double median = 0;
  double low = 0;
  double high = 0;

  [[nodiscard]] bool overlaps(const spread& other) const noexcept {
    return !(low > other.high || high < other.low);
  }
};
/// It leaves NaN out, unless there is nothing else.
spread spread_of(std::vector<double> values);

/// One contender, on one workload.
struct contender_result {
  std::string name;
  contender kind = contender::library;
  bool spins = false;
  std::string detail{};
  std::vector<figures> rounds{};
  std::optional<scheme> transport{}; ///< Only a real NFS server has one. Its name is its URL.
  std::optional<spread> baseline{};  ///< The workload's `decider` in an earlier run.

  [[nodiscard]] spread of(metric which) const;
};

/// How a contender has changed since its baseline.
struct change {
  double speedup = 1; ///< The new speed as a multiple of the old.
  bool beyond_spread = false;

  [[nodiscard]] bool is_loss() const noexcept { return beyond_spread && speedup < 1; }
};

/// One workload. Round n of every contender ran before round n + 1 of any.
struct workload_result {
  workload load;
  std::vector<contender_result> contenders{};
  std::vector<std::string> notes{}; ///< Whole sentences.

  [[nodiscard]] bool is_of_servers() const noexcept {
    return !contenders.empty() && contenders.front().transport.has_value();
  }
  /// What decides it: latency at a fixed rate or with one call in flight, otherwise the call rate.
  [[nodiscard]] bool is_about_latency() const noexcept;
  [[nodiscard]] metric decider() const noexcept;
  /// How many times faster the first value of the `decider` is than the second.
  [[nodiscard]] double speedup(double value, double other) const noexcept;
  /// Nothing if it has no baseline.
  [[nodiscard]] std::optional<change> change_of(const contender_result& one) const;
  /// How many times faster the library is than `other`: the median of the ratios of the rounds. It
  /// is the library's fastest entry that waits as `other` does, if any. NaN if there is none.
  [[nodiscard]] double library_against(const contender_result& other) const;
  /// The TCP contenders that beat the library, in words. Empty if none does.
  [[nodiscard]] std::string tcp_winners() const;
};

struct comparison {
  std::vector<std::pair<std::string, std::string>> settings; ///< Hosts, device and options.
  bool software_rdma = false;
  std::vector<workload_result> workloads;
  std::vector<std::string> notes{};                          ///< Whole sentences.
  std::vector<std::pair<std::string, call_totals>> totals{}; ///< Of each real server.

  [[nodiscard]] bool is_of_servers() const noexcept {
    return !workloads.empty() && workloads.front().is_of_servers();
  }
  /// How to read the tables.
  [[nodiscard]] std::string legend() const;
};

/// Which of several real servers is faster.
struct verdict {
  const contender_result* winner = nullptr; ///< Null unless one beats all others beyond the spread.
  bool tcp_wins = false; ///< A TCP server beats all RDMA servers beyond the spread.
  std::string text{};    ///< Empty unless there are several.
};
verdict verdict_on(const workload_result& one);

inline constexpr const char* software_notice =
    "Software RDMA: the CPU does the adapter's work. These figures say nothing of an RDMA adapter.";

std::string size_text(double bytes);
/// Three significant digits, with k, M or G; "-" for NaN.
std::string number_text(double value);
/// A value of the workload's `decider`, with its unit: a time, a rate of bytes, or one of calls.
std::string speed_text(const workload_result& one, double value);
std::string time_text(double microseconds);
/// The call, such as "random read".
std::string name_of(const workload& load);
std::string title_of(const workload& load);

/// A table's cells. The first row is its headings.
using cells = std::vector<std::vector<std::string>>;
cells cells_of(const workload_result& one);
/// The sentences that follow a table, apart from its verdict.
std::vector<std::string> remarks_on(const workload_result& one);

/// Every figure, with its name in JSON and CSV.
std::span<const std::pair<const char*, metric>> named_metrics();

std::string to_text(const setup& client, const round_result& result);
std::string to_json(const setup& client, const round_result& result);
std::string to_text(const comparison& results);
std::string to_json(const comparison& results);
std::string to_csv(const comparison& results);
std::string to_html(const comparison& results);

} // namespace rpcrdma::bench
