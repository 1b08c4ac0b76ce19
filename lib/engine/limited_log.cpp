// SPDX-License-Identifier: BSD-3-Clause

// Keeps peers from filling the log. An engine writes a few lines about them in each period, and at
// the end of a period with more it says how many it left out.

#include "engine/event_loop.hpp"

#include <fmt/format.h>

namespace rpcrdma::detail {
namespace {

class log_limiter {
public:
  explicit log_limiter(event_loop& loop) : loop_(&loop), summary_(loop, [this] { summarise(); }) {}

  void write(log_level level, std::string_view line) {
    if (const time_point now = loop_->now(); now >= period_end_) {
      period_end_ = now + period;
      written_ = 0;
    }
    if (written_ < lines_per_period) {
      ++written_;
      loop_->log(level, line);
      return;
    }
    loop_->count(stat::log_lines_suppressed);
    if (left_out_++ == 0)
      summary_.set(period_end_);
  }

private:
  static constexpr std::chrono::seconds period{5};
  static constexpr unsigned lines_per_period = 10;

  void summarise() {
    loop_->log(log_level::warning,
               fmt::format("{} more lines about peers were left out of the log, which takes {} in "
                           "{} s",
                           std::exchange(left_out_, 0), lines_per_period, period.count()));
  }

  event_loop* loop_;
  time_point period_end_;
  unsigned written_ = 0;
  std::uint64_t left_out_ = 0;
  timer summary_;
};

} // namespace

void event_loop::log_limited(log_level level, std::string_view line) noexcept {
  guard([&] { services_.use<log_limiter>(*this).write(level, line); });
}

} // namespace rpcrdma::detail
