// SPDX-License-Identifier: BSD-3-Clause
#include "load/latencies.hpp"

#include <boost/histogram/axis/regular.hpp>
#include <boost/histogram/make_histogram.hpp>

#include <algorithm>
#include <tuple>
#include <vector>

namespace rpcrdma::bench {

struct latencies::bins {
  using log_axis = boost::histogram::axis::regular<double, boost::histogram::axis::transform::log>;
  using counts = boost::histogram::dense_storage<std::uint64_t>;

  boost::histogram::histogram<std::tuple<log_axis>, counts> nanoseconds =
      boost::histogram::make_histogram_with(counts(), log_axis(2083, 1e2, 1e11));
};

latencies::latencies() : bins_(std::make_unique<bins>()) {}
latencies::latencies(latencies&&) noexcept = default;
latencies& latencies::operator=(latencies&&) noexcept = default;
latencies::~latencies() = default;

void latencies::record(std::chrono::nanoseconds latency) {
  const double value = std::max(1.0, static_cast<double>(latency.count()));
  bins_->nanoseconds(value);
  max_ns_ = std::max(max_ns_, value);
  ++count_;
}

void latencies::merge(const latencies& other) {
  bins_->nanoseconds += other.bins_->nanoseconds;
  max_ns_ = std::max(max_ns_, other.max_ns_);
  count_ += other.count_;
}

double latencies::quantile_us(double fraction) const {
  const auto& axis = bins_->nanoseconds.axis();
  double rank = fraction * static_cast<double>(count_);
  for (int index = -1; index <= axis.size(); ++index) {
    const auto here = static_cast<double>(bins_->nanoseconds.at(index));
    if (here > 0 && rank <= here) {
      const double low = index < 0 ? 0 : axis.value(index);
      const double high = std::min(axis.value(index + 1), max_ns_);
      return (low + ((high - low) * rank / here)) / 1e3;
    }
    rank -= here;
  }
  return max_us();
}

} // namespace rpcrdma::bench
