// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/driver.hpp"

#include "fabric/rc/errors.hpp"
#include "fabric/rc/queue_memory.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

namespace rpcrdma::fabric::rc {
namespace {

constexpr std::uint32_t least_send_depth = 8;
/// About what can be copied in the time of one registration and deregistration.
constexpr std::size_t copy_beats_pinning_below = std::size_t{64} << 10U;
/// A flush takes microseconds, but some drivers never finish one.
constexpr std::chrono::milliseconds drain_limit{20};

} // namespace

std::unique_ptr<queue_pair> drive(event_loop& loop, std::unique_ptr<link> below,
                                  const queue_pair_options& options, queue_pair_events& events) {
  return std::make_unique<driver>(loop, std::move(below), options, events);
}

driver::resources::resources(event_loop& loop, link& below, std::shared_ptr<poll_group> shared,
                             registration mode, const queue_pair_options& options,
                             completion_sink& sink)
    : owner(&below), group(std::move(shared)), pins(loop, group->device(), mode, options.exposes),
      receives(pins.domain(), loop.memory(), options), depth(choose_depth(loop.memory())),
      completions(group->completions_for(depth + receives.size())),
      shape(create_queue_pair(loop.memory())),
      tag(completions->join(sink, depth + receives.size())),
      sends(tag, shape, group->buffers_for(pins.domain(), options.send_size), receives.spare()),
      windows(loop, *pins.domain(), sends) {
  receives.fill(tag);
}

std::uint32_t driver::resources::choose_depth(const detail::memory& budget) const {
  const capabilities& can = group->device().capabilities();
  const std::size_t fair = fair_queue_bytes(budget, can);
  queue_shape wanted{std::min(usual_send_depth, can.max_sends), receives.size(),
                     send_queue::max_inline};
  while (wanted.sends / 2 >= least_send_depth && queue_pair_bytes(wanted) > fair)
    wanted.sends /= 2;
  return wanted.sends;
}

queue_shape driver::resources::create_queue_pair(detail::memory& budget) {
  const capabilities& can = group->device().capabilities();
  const std::uint32_t most_inline =
      group->device().findings().ignores_inline ? 0 : send_queue::max_inline;
  // siw lends the pages of an unsignalled request to TCP, which may read them long after a later
  // request has completed. By then they would hold another call's data.
  queue_shape wanted{depth, receives.size(), most_inline, can.is_siw};
  queue_shape granted;
  // No attribute tells how much a device can send inline. Some refuse too much, and some grant
  // less.
  const auto create = [&] {
    int failure = 0;
    for (const std::uint32_t inline_size : {most_inline, 96U, 80U, 48U, 32U, 0U}) {
      wanted.inline_size = std::min(inline_size, most_inline);
      granted = wanted;
      failure = owner->create_queue_pair(pins.domain()->handle(), completions->source(), granted);
      if (failure == 0 || wanted.inline_size == 0)
        break;
    }
    return failure;
  };
  queue_pair_charge = create_queue(budget, can, "a queue pair", queue_pair_bytes(wanted), create);
  if (granted.receives < wanted.receives || granted.sends == 0) {
    owner->disconnect();
    owner->destroy_queue_pair();
    throw exception(errc::unsupported,
                    fmt::format("{} granted a queue pair {} sends and {} receives, of {} and {}",
                                can.name, granted.sends, granted.receives, wanted.sends,
                                wanted.receives));
  }
  // The completion queue has room for no more than was asked.
  wanted.sends = std::min(wanted.sends, granted.sends);
  wanted.inline_size = std::min(wanted.inline_size, granted.inline_size);
  return wanted;
}

// A bound window holds on to its region, and on rxe to its queue pair.
driver::resources::~resources() {
  windows.destroy_all();
  owner->destroy_queue_pair();
  completions->read_ahead(); // Late entries must not take up the room that is given back.
  completions->leave(tag);
}

driver::driver(event_loop& loop, std::unique_ptr<link> below, const queue_pair_options& options,
               queue_pair_events& events)
    : loop_(&loop), events_(&events), options_(options), link_(std::move(below)),
      start_(loop, [this] { link_->start(*this); }), flush_(loop, [this] { flush(); }),
      report_(loop, [this] { report_failure(); }),
      empty_write_timer_(loop, [this] { send_empty_write(); }),
      peer_timer_(loop, [this] { check_peer(); }), drain_timer_(loop, [this] { stop_draining(); }) {
  properties_.peer = link_->peer();
  properties_.pins_memory = true;
  start_.schedule();
}

driver::~driver() {
  drain_waiter_ = nullptr;
  drain_now();
}

void driver::drain_now() noexcept {
  start_draining();
  while (!is_drained() && detail::clock::now() < drain_until_) {
    std::this_thread::yield();
    on_device_->completions->catch_up(on_device_->tag);
  }
}

bool driver::disconnect(completion& done) {
  start_.unlink();
  report_.unlink();
  start_draining();
  if (is_drained())
    return true;
  drain_waiter_ = &done;
  drain_timer_.set(loop_->now() + drain_limit);
  return false;
}

void driver::start_draining() noexcept {
  const phase before = std::exchange(phase_, phase::closed);
  if (!on_device_ || drain_until_)
    return;
  drain_until_ = detail::clock::now() + drain_limit;
  if (before < phase::breaking)
    link_->disconnect();
  for (const ibv_wc& entry : held_back_)
    discard(entry);
  on_device_->completions->catch_up(on_device_->tag);
}

// Requests are counted. No marker is posted to find the end of the flush, because siw and rxe may
// never complete one.
bool driver::is_drained() const noexcept {
  return !on_device_ || cause_ == errc::device_removed || device_failed_ ||
         on_device_->completions->has_failed() ||
         (!on_device_->receives.awaits_completion() && !on_device_->sends.awaits_completion());
}

void driver::stop_draining() {
  drain_timer_.cancel();
  drain_until_ = detail::time_point::min();
  std::exchange(drain_waiter_, nullptr)->on_complete();
}

void driver::prepare() {
  auto group = poll_group::of(*loop_, *link_);
  const capabilities& device = group->device().capabilities();
  // siw applies RLIMIT_MEMLOCK to everyone in Linux 6.1.
  loop_->memory().recheck_capability(!device.is_siw);
  const registration mode = choose_mode(group->device());
  completion_sink& sink = *this;
  on_device_.emplace(*loop_, *link_, group, mode, options_, sink);
  invalidation_flags_ = device.invalidation_flags;
  properties_.local = link_->local();
  properties_.device = device.name;
  properties_.receives = on_device_->receives.size();
  properties_.registration = mode;
  properties_.can_send_invalidate = device.send_with_invalidate;
  properties_.can_take_invalidate = mode == registration::window;
  // In a domain of its own, a connection has to register the copy too.
  properties_.copy_below = on_device_->pins.shares_domain() ? copy_beats_pinning_below : 0;
}

void driver::on_routed() {
  if (phase_ != phase::connecting || on_device_)
    return;
  try {
    prepare();
  } catch (const exception& failure) {
    fail(failure.cause());
    return;
  }
  if (const int failure = on_device_->receives.post(*link_))
    fail_call("posting receives", failure);
  else if (auto refusal = link_->offer(events_->on_prepared()))
    fail(std::move(refusal));
}

void driver::on_connected(std::span<const std::byte> private_data) {
  if (phase_ != phase::connecting || trial_ != trial::none)
    return;
  peer_private_data_.assign(private_data.begin(), private_data.end());
  if (needs_trial())
    start_trial();
  else
    establish();
}

void driver::establish() {
  phase_ = phase::open;
  established_ = true;
  properties_.local = link_->local();
  start_probes();
  events_->on_established(std::exchange(peer_private_data_, {}));
  for (const ibv_wc& entry : std::exchange(held_back_, {}))
    on_completion(entry);
}

// A request that fails takes its queue pair with it, and the handshake has told the peer that it
// may invalidate our keys. So going on without windows takes a new connection.
bool driver::start_over() {
  if (trial_ != trial::failed || options_.registration != registration::automatic)
    return false;
  auto next = link_->renew();
  if (!next)
    return false;
  drain_now();
  on_device_.reset();
  link_ = std::move(next);
  phase_ = phase::connecting;
  trial_ = trial::none;
  device_failed_ = false;
  cause_ = {};
  held_back_.clear();
  drain_until_.reset();
  start_.schedule();
  return true;
}

} // namespace rpcrdma::fabric::rc
