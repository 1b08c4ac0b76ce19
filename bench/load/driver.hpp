// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "load/contender.hpp"

#include <chrono>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace rpcrdma::bench {

/// How many calls could not be sent at once, so far. NaN stands for what is not counted.
struct wait_counts {
  double for_credit = std::numeric_limits<double>::quiet_NaN();
  double for_slot = std::numeric_limits<double>::quiet_NaN(); ///< Of an NFSv4.1 session.
  double for_memory = std::numeric_limits<double>::quiet_NaN();
};

struct round_plan {
  workload load;
  unsigned threads = 1; ///< No more are started than there are connections.
  std::vector<unsigned> cpus{};
  std::chrono::duration<double> warm_up{};
  std::chrono::duration<double> length{};
  /// Reads the server's CPU clock, where it can be asked. No call is in flight meanwhile.
  std::function<std::chrono::nanoseconds()> server_cpu{};
  /// Is read at the same moments.
  std::function<wait_counts()> waits = [] { return wait_counts{}; };
  /// `workload::check` is left to the requester, whose file is not the `file_image`.
  bool requester_checks = false;
};

/// What one round measured, its warm-up apart. NaN stands for what cannot be known.
struct figures {
  double calls = 0;
  double seconds = 0;
  double calls_per_second = 0;
  double bytes_per_second = 0;
  double p50_us = 0;
  double p99_us = 0;
  double p999_us = 0;
  double max_us = 0;
  double client_cpu_us_per_call = 0;
  double server_cpu_us_per_call = 0;
  double client_cpu_s_per_gib = 0;
  double server_cpu_s_per_gib = 0;
  /// At a fixed rate: calls that were due, and still had not left after twice the round's length.
  double calls_not_sent = 0;
  double credit_waits = 0;
  double slot_waits = 0;
  double memory_waits = 0;
};

struct round_result {
  figures measured;
  std::string negotiated;
  std::string device;
};

/// Connects, warms up, measures and disconnects. Throws the first failure of any call.
round_result run_round(const round_plan& plan, const requester_factory& connect);

} // namespace rpcrdma::bench
