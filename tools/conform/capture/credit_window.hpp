// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Follows the forward credits of one connection (RFC 8166, section 3.3.1).

#include "conform/capture/event.hpp"
#include "conform/capture/summary.hpp"

namespace rpcrdma::conform::capture_mode {

/// A client may not yet have seen the latest grant. So a call is one too many only if no grant so
/// far allows it. Calls that the capture lacks only make this more lenient; replies that it lacks
/// would do the opposite, so a gap among those starts the count again.
class credit_window {
public:
  explicit credit_window(connection_summary& figures) noexcept : figures_(&figures) {}

  /// The connection is new, so the client has one credit.
  void start() noexcept { allowance_ = 1; }
  /// The capture may lack replies. No call that was counted before is counted any longer.
  void forget() noexcept { *this = credit_window(*figures_); }

  /// Whether calls are being counted, which takes a known grant.
  [[nodiscard]] bool is_counting() const noexcept { return allowance_ != 0; }
  [[nodiscard]] bool has_grant() const noexcept { return grant_ != 0; }
  /// Whether the client can be held to the grants that the capture shows. After a gap, it may for
  /// a while still be acting on a larger one that was lost.
  [[nodiscard]] bool binds(const frame_stamp& at) const noexcept {
    return at.earliest >= binds_from_;
  }
  /// How many of the counted calls the grants so far allow.
  [[nodiscard]] std::uint64_t allowance() const noexcept { return allowance_; }
  [[nodiscard]] std::uint64_t in_use() const noexcept { return calls_ - answered_; }
  [[nodiscard]] std::uint32_t grant() const noexcept { return grant_; }

  /// Counts a call, and returns its ordinal.
  std::uint64_t take(std::uint32_t asked, const frame_stamp& at) noexcept {
    pass_time(at);
    asked_ = asked;
    ++calls_;
    figures_->most_in_flight = std::max(figures_->most_in_flight, in_use());
    return calls_;
  }

  /// Any reply. `frees_credit` if its call was counted.
  void answer(std::uint32_t grant, bool frees_credit, const frame_stamp& at) noexcept {
    constexpr std::chrono::milliseconds time_to_notice{100};
    pass_time(at);
    if (!is_counting())
      binds_from_ = at.time + time_to_notice;
    answered_ += frees_credit ? 1 : 0;
    grant_ = std::max(grant, 1U);
    allowance_ = std::max(allowance_, answered_ + grant_);
  }

private:
  void pass_time(const frame_stamp& at) noexcept {
    if (at.time <= changed_)
      return;
    if (has_grant() && in_use() >= std::min(grant_, std::max(asked_, 1U)))
      figures_->out_of_credits += at.time - changed_;
    changed_ = at.time;
  }

  connection_summary* figures_;
  std::uint64_t calls_ = 0;
  std::uint64_t answered_ = 0;
  std::uint64_t allowance_ = 0;
  std::uint32_t grant_ = 0;
  std::uint32_t asked_ = 0;
  nanoseconds binds_from_ = nanoseconds::min();
  nanoseconds changed_{};
};

} // namespace rpcrdma::conform::capture_mode
