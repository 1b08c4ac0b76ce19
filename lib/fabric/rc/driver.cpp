// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/driver.hpp"

#include "fabric/rc/errors.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace rpcrdma::fabric::rc {
namespace {

constexpr std::uint32_t send_queue_depth = 128;
/// About what can be copied in the time of one registration and deregistration.
constexpr std::size_t copy_beats_pinning_below = std::size_t{64} << 10U;
/// A flush takes microseconds, but some drivers never finish one.
constexpr std::chrono::milliseconds drain_limit{20};
constexpr std::chrono::seconds max_empty_write_delay{3};

registration choose_mode(const queue_pair_options& options, const capabilities& device) {
  if (options.registration == registration::automatic)
    return device.sound_windows ? registration::window : registration::region;
  if (options.registration == registration::region || device.windows)
    return options.registration;
  if (!options.exposes)
    return registration::region;
  throw exception(errc::unsupported,
                  device.name + " has no type 2 memory windows: use registration region or auto");
}

} // namespace

std::unique_ptr<queue_pair> drive(event_loop& loop, std::unique_ptr<link> below,
                                  const queue_pair_options& options, queue_pair_events& events) {
  return std::make_unique<driver>(loop, std::move(below), options, events);
}

driver::resources::resources(event_loop& loop, link& below, std::shared_ptr<poll_group> shared,
                             registration mode, const queue_pair_options& options,
                             completion_sink& sink)
    : owner(&below), group(std::move(shared)), pins(loop, group->device(), mode, options.exposes),
      receives(pins.domain(), loop.memory(), options),
      depth(std::min(send_queue_depth, pins.domain()->adapter().capabilities().max_sends)),
      completions(group->completions_for(depth + receives.size())), shape(create_queue_pair(below)),
      tag(completions->join(sink, depth + receives.size())),
      sends(tag, shape, group->buffers_for(pins.domain(), options.send_size), receives.spare()),
      windows(loop, *pins.domain(), sends) {
  receives.fill(tag);
}

queue_shape driver::resources::create_queue_pair(link& below) const {
  const protection_domain& domain = *pins.domain();
  // siw lends the pages of an unsignalled request to TCP, which may read them long after a later
  // request has completed. By then they would hold another call's data.
  const bool signals_all = domain.adapter().capabilities().is_siw;
  queue_shape wanted{depth, receives.size(), send_queue::max_inline, signals_all};
  if (const int failure = below.create_queue_pair(domain.handle(), completions->source(), wanted))
    throw exception(
        call_failure("creating a queue pair on " + domain.adapter().capabilities().name, failure));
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
      drain_timer_(loop, [this] { stop_draining(); }) {
  properties_.peer = link_->peer();
  properties_.pins_memory = true;
  start_.schedule();
}

driver::~driver() {
  if (!on_device_)
    return;
  drain_waiter_ = nullptr;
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
  return !on_device_ || cause_ == errc::device_removed ||
         (!on_device_->receives.awaits_completion() && !on_device_->sends.awaits_completion());
}

void driver::stop_draining() {
  drain_timer_.cancel();
  drain_until_ = detail::time_point::min();
  std::exchange(drain_waiter_, nullptr)->on_complete();
}

void driver::prepare() {
  auto group = poll_group::of(*loop_, *link_);
  const capabilities& device = group->device().adapter()->capabilities();
  const registration mode = choose_mode(options_, device);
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
  if (phase_ != phase::connecting)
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
  if (phase_ != phase::connecting)
    return;
  phase_ = phase::open;
  established_ = true;
  properties_.local = link_->local();
  if (options_.exposes && on_device_->group->device().adapter()->capabilities().is_siw)
    empty_write_timer_.set(loop_->now() + empty_write_delay_);
  events_->on_established(private_data);
  for (const ibv_wc& entry : std::exchange(held_back_, {}))
    on_completion(entry);
}

// A siw listener sends its MPA Reply before it listens for data, and overlooks a first Send that
// lands in between until more arrives. So while it stays silent, it gets a few empty Writes.
void driver::send_empty_write() {
  if (phase_ != phase::open || has_heard_)
    return;
  on_device_->sends.transfer(IBV_WR_RDMA_WRITE, {}, {.handle = wire::remote_key{1}}, nullptr);
  flush_.schedule();
  empty_write_delay_ *= 4;
  if (empty_write_delay_ <= max_empty_write_delay)
    empty_write_timer_.set(loop_->now() + empty_write_delay_);
}

void driver::on_notify_failure(int number) {
  if (phase_ < phase::breaking)
    fail_call("arming the completion queue", number);
}

void driver::fail(error cause) {
  if (phase_ == phase::closed)
    return;
  // Flushes and disconnects follow from every fault, and may be seen before the fault itself.
  if (!cause_ || (cause_ == errc::connection_lost && cause != errc::connection_lost))
    cause_ = std::move(cause);
  if (std::exchange(phase_, phase::breaking) == phase::breaking)
    return;
  if (on_device_)
    link_->disconnect();
  report_.schedule();
}

void driver::fail_call(std::string_view action, int number) {
  fail(call_failure(fmt::format("{} on {}", action, properties_.device), number));
}

void driver::fail_request(const ibv_wc& entry) {
  if (!receive_ring::is_receive(entry))
    request_failed_ = true;
  if (!cause_ || entry.status != IBV_WC_WR_FLUSH_ERR)
    fail(explain(entry));
  discard(entry);
}

error driver::explain(const ibv_wc& entry) const {
  const auto peer = fmt::format("{} on {}", properties_.peer.to_string(), properties_.device);
  if (entry.status == IBV_WC_WR_FLUSH_ERR)
    return {errc::connection_lost,
            fmt::format("the connection with {} was closed by the peer, or broke", peer)};
  const auto failed = [&](std::string_view what) {
    return completion_failure(what, entry, on_device_->group->device().adapter()->capabilities());
  };
  const ibv_send_wr* request =
      receive_ring::is_receive(entry) ? nullptr : on_device_->sends.find(entry);
  if (request == nullptr)
    return failed("a receive from " + peer);

  const auto with_key = [&](std::string_view name, std::uint32_t key, std::string_view guess) {
    const auto what = fmt::format("{} of {} for {}", name, on_device_->windows.describe(key), peer);
    return error(errc::fabric_failure,
                 fmt::format("{}; most likely {}", failed(what).detail(), guess));
  };
  const auto with_range = [&](std::string_view name) {
    return failed(fmt::format("RDMA {} of {} bytes at {:#x}, key {:#010x}, with {}", name,
                              request->sg_list->length, request->wr.rdma.remote_addr,
                              request->wr.rdma.rkey, peer));
  };
  switch (request->opcode) {
  case IBV_WR_BIND_MW:
    return with_key("BIND_MW", request->bind_mw.rkey,
                    "the window was still bound, as when rxe repeats a bind after packet loss; "
                    "registration region uses no windows");
  case IBV_WR_LOCAL_INV:
    return with_key("LOCAL_INV", request->invalidate_rkey,
                    "the key was invalid already, because the peer invalidated it after its reply");
  case IBV_WR_RDMA_WRITE:
    return with_range("Write");
  case IBV_WR_RDMA_READ:
    return with_range("Read");
  default:
    return failed("a Send to " + peer);
  }
}

void driver::report_failure() {
  if (on_device_) {
    on_device_->completions->catch_up(on_device_->tag);
    on_device_->windows.mark_stale();
    // A device that is going flushes its queue pairs before it says so.
    if (cause_ != errc::device_removed && cause_ != errc::credentials_changed &&
        link_->device_is_gone())
      cause_ = {errc::device_removed,
                fmt::format("the connection with {} is lost: device {} has been removed",
                            properties_.peer.to_string(), properties_.device)};
  }
  phase_ = phase::closed;
  events_->on_failure(cause_);
}

} // namespace rpcrdma::fabric::rc
