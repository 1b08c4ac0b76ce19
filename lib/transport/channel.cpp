// SPDX-License-Identifier: BSD-3-Clause
#include "transport/channel.hpp"

#include <fmt/format.h>

namespace rpcrdma::detail {
namespace {

constexpr unsigned most_logged_faults = 8;

} // namespace

channel::channel(const channel_setup& setup)
    : loop_(&setup.loop), mailbox_(loop_->mailbox()), pool_(loop_->memory().shared_from_this()),
      owner_(setup.owner), options_(setup.options), client_calls_(setup.calls),
      client_rules_(setup.rules), requests_(*this),
      handshake_timer_(
          *loop_,
          [this] {
            fail({errc::timed_out,
                  fmt::format("the connection with {} did not come up in {} ms",
                              info_.peer.to_string(), options_.connect_timeout.count())});
          }),
      closing_(*loop_, [this] { continue_closing(); }) {}

rpcrdma::connection channel::handle() {
  rpcrdma::connection result;
  access::channel(result) = shared_from_this();
  return result;
}

// Coming up.

void channel::begin(const endpoint& peer) {
  self_ = shared_from_this();
  info_.peer = peer;
  loop_->add(*this);
  handshake_timer_.set(after(loop_->now(), options_.connect_timeout));
}

void channel::establish(connection_info settled, std::uint32_t credits) {
  if (cause_)
    return;
  handshake_timer_.cancel();
  info_ = std::move(settled);
  publish_credits(credits);
  established_ = true;
  open_.store(true, std::memory_order_release);
  loop_->count(stat::connections_opened);
  if (is_client())
    start_sending(*client_calls_, client_rules_, credits);
  owner_->on_established(*this);
}

call_table* channel::callbacks() {
  if (is_client() || !is_open())
    return nullptr;
  if (!callbacks_) {
    auto made = std::make_unique<callback_table>(*loop_, options_);
    start_sending(made->calls, {.reverse = true}, options_.backchannel_credits);
    callbacks_ = std::move(made);
  }
  return &callbacks_->calls;
}

// Receiving.

void channel::hand_over(request call) {
  loop_->guard([&] { owner_->on_request(std::move(call)); });
}

void channel::ignore(std::uint32_t xid, std::string_view why) {
  loop_->count(stat::messages_dropped);
  log_peer_fault("dropped", xid, why);
}

[[gnu::noinline]] void channel::log_peer_fault(std::string_view what, std::uint32_t xid,
                                               std::string_view why) {
  if (logged_faults_ == most_logged_faults)
    return;
  const bool last = ++logged_faults_ == most_logged_faults;
  loop_->log_limited(log_level::warning,
                     fmt::format("{} XID {:#010x} from {}: {}{}", what, xid, info_.peer.to_string(),
                                 why,
                                 last ? " (no more of these are logged for this connection)" : ""));
}

// Closing.

void channel::on_engine_shutdown() { close_now({errc::closed, "the engine was destroyed"}); }

void channel::close() {
  const auto close_here = [](channel& self) {
    self.fail({errc::closed, "the application closed the connection"});
  };
  if (is_open() && event_loop::current() == loop_)
    close_here(*this);
  else
    mailbox_->post([self = shared_from_this(), close_here] { close_here(*self); });
}

[[gnu::noinline]] void channel::fail(const error& cause) {
  if (cause_)
    return;
  cause_ = cause;
  open_.store(false, std::memory_order_release);
  closing_.schedule();
}

void channel::close_now(const error& cause) {
  fail(cause);
  closes_now_ = true;
  if (self_)
    closing_.schedule();
}

void channel::continue_closing() {
  if (std::exchange(disconnected_, true) || disconnect())
    finish();
  else if (closes_now_)
    closing_.schedule(); // Behind the other connections that close now, so that all flush at once.
}

void channel::finish() {
  const std::shared_ptr<channel> keep = std::move(self_);
  handshake_timer_.cancel();
  closing_.unlink();
  unlink();
  if (established_)
    loop_->count(stat::connections_closed);
  fence();

  // The application's code runs from here on.
  requests_.close(cause_);
  if (callbacks_) {
    callbacks_->calls.fail_queued(cause_);
    callbacks_->calls.run_due_handlers();
    callbacks_.reset();
  }
  std::exchange(owner_, nullptr)->on_closed(*this);
}

} // namespace rpcrdma::detail
