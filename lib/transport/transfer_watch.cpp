// SPDX-License-Identifier: BSD-3-Clause
#include "transport/transfer_watch.hpp"

#include "transport/channel.hpp"

#include <fmt/format.h>

namespace rpcrdma::detail {
namespace {

constexpr unsigned ticks_per_stall = 30;
constexpr unsigned ticks_of_blocking = ticks_per_stall / 10;

std::chrono::milliseconds tick_of(std::chrono::milliseconds stall_timeout) noexcept {
  using std::chrono::milliseconds;
  const auto bounded = std::min<milliseconds>(stall_timeout, std::chrono::years(1));
  return (bounded + milliseconds(ticks_per_stall - 1)) / ticks_per_stall;
}

} // namespace

transfer_watch::transfer_watch(channel& via, std::chrono::milliseconds stall_timeout)
    : via_(&via), tick_(tick_of(stall_timeout)), ticker_(via.loop(), [this] { check_progress(); }) {
}

void transfer_watch::add(exchange& call, exchange_state state) {
  call.state = state;
  moving_.push_back(call);
  if (ticker_.expiry() == never)
    ticker_.set(after(via_->loop().now(), tick_));
}

void transfer_watch::note_finished(const exchange& call) noexcept {
  stalled_ticks_ = 0;
  // Only the oldest counts here, or a peer could hide a Read that it never answers among its calls.
  if (&call == &moving_.front())
    blocking_ticks_ = 0;
}

void transfer_watch::close() noexcept {
  ticker_.cancel();
  via_->requests().take_back(moving_);
}

bool transfer_watch::blocks_others() noexcept {
  if (via_->pool().has_waiters())
    for (const exchange& each : moving_)
      if (each.reserved != 0)
        return true;
  return false;
}

/// Ticks are counted instead of time, so that a pause of our own is not held against the peer.
void transfer_watch::check_progress() {
  if (moving_.empty())
    return;
  if (++stalled_ticks_ > ticks_per_stall)
    via_->fail({errc::timed_out, fmt::format("the peer has stalled: no transfer finished in {} ms",
                                             ticks_per_stall * tick_.count())});
  else if (blocks_others() && ++blocking_ticks_ > ticks_of_blocking)
    via_->fail({errc::timed_out,
                fmt::format("the peer has stalled: others have waited {} ms for the memory of a "
                            "transfer that does not finish",
                            ticks_of_blocking * tick_.count())});
  else
    ticker_.set(after(via_->loop().now(), tick_));
}

} // namespace rpcrdma::detail
