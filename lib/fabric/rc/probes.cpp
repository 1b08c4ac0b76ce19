// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/driver.hpp"

#include <fmt/format.h>

namespace rpcrdma::fabric::rc {
namespace {

constexpr std::chrono::seconds max_empty_write_delay{3};
/// A peer may die just after a sign of life. The first check still sees that sign, the second sends
/// a probe, and the third finds it unanswered.
constexpr int checks_per_timeout = 3;

} // namespace

void driver::start_probes() {
  if (options_.exposes && hardware().capabilities().is_siw)
    empty_write_timer_.set(loop_->now() + empty_write_delay_);
  signs_of_life_ = count_signs_of_life();
  peer_timer_.set(detail::after(loop_->now(), options_.peer_timeout / checks_per_timeout));
}

// A siw listener sends its MPA Reply before it listens for data, and overlooks a first Send that
// lands in between until more arrives. So while it stays silent, it gets a few empty Writes.
void driver::send_empty_write() {
  if (phase_ != phase::open || arrivals_ != 0)
    return;
  on_device_->sends.transfer_nothing(IBV_WR_RDMA_WRITE);
  flush_.schedule();
  empty_write_delay_ *= 4;
  if (empty_write_delay_ <= max_empty_write_delay)
    empty_write_timer_.set(loop_->now() + empty_write_delay_);
}

// A reliable connection has no keepalive. But the peer's adapter acknowledges an empty Write by
// itself, and the peer's software sees nothing of it: it takes no receive and no credit. On iWARP
// a Write completes as soon as TCP has taken it, so there only a Read shows that the peer is alive.
// Linux's server allows no Reads, so a requester on iWARP has to wait for TCP to give up.
void driver::check_peer() {
  // After the engine has been held up, the answer may wait behind other connections' completions.
  if (phase_ == phase::open && probing_ && count_signs_of_life() == signs_of_life_)
    on_device_->completions->catch_up(on_device_->tag);
  if (phase_ != phase::open)
    return;
  const std::uint32_t signs = count_signs_of_life();
  if (std::exchange(signs_of_life_, signs) != signs) {
    probing_ = false;
  } else if (std::exchange(probing_, true)) {
    fail({errc::connection_lost,
          fmt::format("the connection with {} on {} is lost: the peer's host has stopped answering",
                      properties_.peer.to_string(), properties_.device)});
    return;
  } else {
    const bool reads = hardware().capabilities().is_iwarp && !options_.exposes && link_->may_read();
    on_device_->sends.transfer_nothing(reads ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE);
    flush(); // Now, or a slow handler later in this pass would use up the time for the answer.
  }
  peer_timer_.set(detail::after(loop_->now(), options_.peer_timeout / checks_per_timeout));
}

} // namespace rpcrdma::fabric::rc
