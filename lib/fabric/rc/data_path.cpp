// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/driver.hpp"

#include <fmt/format.h>

#include <cerrno>

namespace rpcrdma::fabric::rc {

[[gnu::flatten]] error driver::pin_memory(const buffer& memory, use purpose, pin& out) {
  if (!on_device_)
    return {errc::connection_lost, "memory cannot be pinned before the connection has a device"};
  return on_device_->pins.pin_memory(memory, purpose, out);
}

[[gnu::flatten]] wire::segment driver::expose(pin& memory) {
  const auto address = reinterpret_cast<std::uintptr_t>(memory.bytes.data());
  wire::segment opened{{}, static_cast<std::uint32_t>(memory.bytes.size()), address};
  if (properties_.registration == registration::region) {
    opened.handle = wire::remote_key{registrar::region_of(memory).rkey};
    loop_->count(detail::stat::regions_exposed);
    return opened;
  }
  if (phase_ != phase::open)
    return opened;
  const unsigned right =
      memory.purpose == use::remote_write ? IBV_ACCESS_REMOTE_WRITE : IBV_ACCESS_REMOTE_READ;
  if (const auto key =
          on_device_->windows.bind({&registrar::region_of(memory), address, opened.length, right}))
    opened.handle = wire::remote_key{*key};
  else
    fail_call("allocating a memory window", errno);
  flush_.schedule();
  return opened;
}

bool driver::revoke(pin& memory, wire::remote_key key, completion& done) {
  if (properties_.registration == registration::region) {
    const int failure = static_cast<memory_region&>(*memory.owned).close();
    memory.registration = nullptr;
    memory.owned.reset();
    if (failure != 0) // The key's domain has only this queue pair, so closing that fences it.
      fail_call("deregistering a call's memory", failure);
    return failure == 0;
  }
  if (on_device_->windows.revoke(static_cast<std::uint32_t>(key), done))
    return true;
  flush_.schedule();
  return false;
}

[[gnu::flatten]] std::byte*
driver::send(std::size_t size, std::optional<wire::remote_key> invalidate, completion* done) {
  if (phase_ != phase::open || size > options_.send_size ||
      on_device_->sends.queued_sends() >= options_.sends) [[unlikely]]
    return refuse_send(size);
  flush_.schedule();
  return on_device_->sends.send(size, invalidate, done);
}

[[gnu::noinline]] std::byte* driver::refuse_send(std::size_t size) {
  if (phase_ == phase::open && size > options_.send_size)
    fail({errc::too_large,
          fmt::format("a Send of {} bytes passes the limit of {}", size, options_.send_size)});
  else if (phase_ == phase::open)
    fail({errc::protocol_violation,
          fmt::format("more than {} Sends wait for {}: it ignores its credits and takes no replies",
                      options_.sends, properties_.peer.to_string())});
  ignored_send_.resize(size + 1);
  return ignored_send_.data();
}

void driver::write(const pin& source, std::size_t offset, wire::segment remote, completion* done) {
  transfer(IBV_WR_RDMA_WRITE, source, offset, remote, done);
}

void driver::read(const pin& sink, std::size_t offset, wire::segment remote, completion* done) {
  transfer(IBV_WR_RDMA_READ, sink, offset, remote, done);
}

[[gnu::flatten]] void driver::transfer(ibv_wr_opcode opcode, const pin& local, std::size_t offset,
                                       wire::segment remote, completion* done) {
  if (phase_ != phase::open)
    return;
  const ibv_sge piece{reinterpret_cast<std::uintptr_t>(local.bytes.data() + offset), remote.length,
                      registrar::region_of(local).lkey};
  on_device_->sends.transfer(opcode, piece, remote, done);
  flush_.schedule();
}

// Receives go first: the Sends grant credits for them.
[[gnu::flatten]] void driver::flush() {
  if (phase_ != phase::open)
    return;
  if (const int failure = on_device_->post_receives()) [[unlikely]] {
    fail_call("posting receives", failure);
    return;
  }
  if (on_device_->windows.has_revoked())
    queue_invalidations();
  if (const int failure = on_device_->sends.post(*link_)) [[unlikely]]
    fail_call("posting to the send queue", failure);
}

// A peer may invalidate one call's key with another call's reply, which may not have been handed to
// us yet. So look at all that has arrived, as late as can be.
[[gnu::noinline]] void driver::queue_invalidations() {
  completion_queue& completions = *on_device_->completions;
  completions.read_ahead();
  if (completions.has_failed())
    return;
  on_device_->windows.queue_invalidations([&](std::uint32_t key) {
    return completions.holds(on_device_->tag, [&](const ibv_wc& entry) {
      return entry.status == IBV_WC_SUCCESS && is_receive(entry) &&
             (entry.wc_flags & invalidation_flags_) != 0 && entry.invalidated_rkey == key;
    });
  });
}

void driver::on_completion(const ibv_wc& entry) {
  if (phase_ == phase::open && entry.status == IBV_WC_SUCCESS && is_receive(entry)) [[likely]]
    deliver(entry);
  else
    on_other_completion(entry);
}

void driver::on_other_completion(const ibv_wc& entry) {
  if (phase_ != phase::open) [[unlikely]] {
    if (trial_ == trial::running && phase_ != phase::closed && !is_receive(entry)) {
      on_trial_completion(entry);
      return;
    }
    if (phase_ == phase::connecting) {
      hold_back(entry);
      return;
    }
    if (phase_ == phase::closed || !established_) {
      discard(entry);
      if (drain_waiter_ != nullptr && is_drained())
        stop_draining();
      return;
    }
  }
  if (entry.status != IBV_WC_SUCCESS) [[unlikely]] {
    fail_request(entry);
  } else if (is_receive(entry)) {
    deliver(entry);
  } else {
    completion* waiter = on_device_->sends.retire(entry);
    if (on_device_->sends.has_queued() || on_device_->windows.has_revoked())
      flush_.schedule();
    if (waiter != nullptr && !request_failed_)
      waiter->on_complete();
  }
}

void driver::hold_back(const ibv_wc& entry) {
  // COMM_EST says the same, but a queue pair that is ready to send need not raise it.
  if (held_back_.empty() && entry.status == IBV_WC_SUCCESS)
    link_->confirm_accept();
  held_back_.push_back(entry);
  loop_->check_descriptors();
}

// A ring stops a peer that ignores its credits, by running out. A shared queue would let it take
// the receives of all the others. Linux overruns its credits a little when signals interrupt calls.
bool driver::is_overrun() noexcept {
  const std::uint32_t most = 2 * properties_.receives;
  const std::uint32_t reading = on_device_->completions->readings();
  if (std::exchange(reading_, reading) != reading && arrivals_in_reading_ <= most)
    arrivals_in_reading_ = 0;
  return ++arrivals_in_reading_ > most;
}

[[gnu::flatten]] void driver::deliver(const ibv_wc& entry) {
  const auto bytes = on_device_->take(entry);
  if (!on_device_->ring && is_overrun()) [[unlikely]] {
    fail_overrun();
    return;
  }
  ++arrivals_;
  events_->on_receive(bytes, (entry.wc_flags & invalidation_flags_) != 0 ? take_invalidation(entry)
                                                                         : no_key);
  // Last, so that what the receiver has put off to the end of the pass joins the same chain.
  if (on_device_->ring)
    flush_.schedule();
}

[[gnu::flatten, gnu::noinline]] std::optional<wire::remote_key>
driver::take_invalidation(const ibv_wc& entry) {
  if (!on_device_->windows.on_remote_invalidation(entry.invalidated_rkey))
    fail_invalidation(entry.invalidated_rkey);
  return wire::remote_key{entry.invalidated_rkey};
}

void driver::discard(const ibv_wc& entry) noexcept {
  if (is_receive(entry))
    on_device_->take(entry);
  else
    std::ignore = on_device_->sends.retire(entry);
}

} // namespace rpcrdma::fabric::rc
