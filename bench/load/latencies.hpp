// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

namespace rpcrdma::bench {

/// Every call's latency, in bins 1% wide from 100 ns to 100 s. What lies outside still counts.
class latencies {
public:
  latencies();
  latencies(latencies&&) noexcept;
  latencies& operator=(latencies&&) noexcept;
  ~latencies();

  void record(std::chrono::nanoseconds latency);
  void merge(const latencies& other);

  [[nodiscard]] std::uint64_t count() const noexcept { return count_; }
  /// The latency that this fraction of the calls did not pass. 0 if there were none.
  [[nodiscard]] double quantile_us(double fraction) const;
  [[nodiscard]] double max_us() const noexcept { return max_ns_ / 1e3; }

private:
  struct bins;
  std::unique_ptr<bins> bins_;
  std::uint64_t count_ = 0;
  double max_ns_ = 0;
};

} // namespace rpcrdma::bench
