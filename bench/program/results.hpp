// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What was measured, and the ways to show it.

#include "contenders/contenders.hpp"
#include "load/driver.hpp"

#include <string>
#include <utility>
#include <vector>

namespace rpcrdma::bench {

using metric = double figures::*;

struct spread {
  double median = 0;
  double low = 0;
  double high = 0;
};

/// One contender, on one workload.
struct standing {
  std::string name;
  contender kind = contender::library;
  bool spins = false;
  std::string detail{};
  std::vector<figures> rounds{};

  [[nodiscard]] spread of(metric which) const;
};

/// One workload. Round n of every contender ran before round n + 1 of any.
struct heat {
  workload load;
  std::vector<standing> standings{};

  /// What decides it: latency at a fixed rate or with one call in flight, otherwise the call rate.
  [[nodiscard]] bool is_about_latency() const noexcept;
  /// How many times faster the library is than `other`: the median of the ratios of the rounds. It
  /// is the library's fastest entry that waits as `other` does, if any. NaN if there is none.
  [[nodiscard]] double library_against(const standing& other) const;
  /// The TCP contenders that beat the library, in words. Empty if none does.
  [[nodiscard]] std::string tcp_winners() const;
};

struct comparison {
  std::vector<std::pair<std::string, std::string>> settings; ///< Hosts, device and options.
  bool software_rdma = false;
  std::vector<heat> heats;
};

inline constexpr const char* software_notice =
    "Software RDMA: the CPU does the adapter's work. These figures say nothing of an RDMA adapter.";
inline constexpr const char* table_legend =
    "Figures are medians of the rounds; the spread is the lowest and highest calls/s. CPU is\n"
    "client+server. \"ours\" is librpcrdma's speed as a multiple of that row's, waiting in the "
    "same\n"
    "way if it was run so: by p50 with one call in flight or at a fixed rate, else by calls/s.";

std::string size_text(double bytes);
/// Three significant digits, with k, M or G; "-" for NaN.
std::string number_text(double value);
std::string title_of(const workload& load);

/// A table's cells. The first row is its headings.
using cells = std::vector<std::vector<std::string>>;
cells cells_of(const heat& one);

std::string to_text(const setup& client, const round_result& result);
std::string to_json(const setup& client, const round_result& result);
std::string to_text(const comparison& results);
std::string to_json(const comparison& results);
std::string to_html(const comparison& results);

} // namespace rpcrdma::bench
