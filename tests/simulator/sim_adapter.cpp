// SPDX-License-Identifier: BSD-3-Clause
#include "simulator/sim_adapter.hpp"

#include <algorithm>
#include <cerrno>

namespace rpcrdma::sim {

sim_completions::sim_completions(world& home, std::uint32_t capacity)
    : world_(&home), ring_(capacity) {
  ++world_->completion_queues;
}

sim_completions::~sim_completions() {
  if (queue_pairs != 0)
    world_->violations.emplace_back("a completion queue was destroyed before its queue pairs");
  --world_->completion_queues;
}

void sim_completions::push(const ibv_wc& entry) {
  if (pushed_ - polled_ == ring_.size())
    world_->violations.emplace_back("a completion queue has overflowed");
  else
    ring_[pushed_++ % ring_.size()] = entry;
}

void sim_completions::push_flushed(const ibv_wc& entry, const void* owner) {
  if (world_->device.flushing == flushing::at_once)
    push(entry);
  else if (world_->device.flushing == flushing::some_polls_later)
    unflushed_.emplace_back(entry, owner);
}

void sim_completions::drop_unflushed(const void* owner) noexcept {
  std::erase_if(unflushed_, [&](const auto& each) { return each.second == owner; });
}

std::size_t sim_completions::poll(std::span<ibv_wc> entries) noexcept {
  if (!unflushed_.empty()) {
    ++world_->activity;
    if (world_->roll(6) == 0)
      for (const auto& [entry, owner] : std::exchange(unflushed_, {}))
        push(entry);
  }
  const std::size_t count = std::min(entries.size(), pushed_ - polled_);
  for (ibv_wc& entry : entries.first(count))
    entry = ring_[polled_++ % ring_.size()];
  world_->activity += count;
  return count;
}

sim_adapter::sim_adapter(std::shared_ptr<world> home) : world_(std::move(home)) {
  const options& device = world_->device;
  capabilities_ = {.name = "sim0",
                   .windows = device.windows,
                   .sound_windows = device.windows,
                   .send_with_invalidate = device.send_with_invalidate,
                   .sink_needs_remote_rights = device.sink_needs_remote_rights,
                   .max_sends = device.queue_depth,
                   .max_receives = 16384,
                   .max_completions = 32767};
}

int sim_adapter::refusal_to_register(std::span<const std::byte> bytes, unsigned access) const {
  const bool writes = (access & IBV_ACCESS_LOCAL_WRITE) != 0;
  const bool binds = (access & IBV_ACCESS_MW_BIND) != 0;
  if (bytes.empty() || ((access & IBV_ACCESS_REMOTE_WRITE) != 0 && !writes) ||
      (binds && !world_->device.windows)) {
    world_->violations.emplace_back("a registration was empty, or asked for impossible rights");
    return EINVAL;
  }
  const auto overlaps = [&](std::span<const std::byte> other) {
    return std::less()(bytes.data(), other.data() + other.size()) &&
           std::less()(other.data(), bytes.data() + bytes.size());
  };
  if ((writes || binds) && std::ranges::any_of(world_->read_only, overlaps))
    return EFAULT;
  const std::size_t limit = world_->device.locked_memory;
  if (world_->strikes(fault::failed_registration) ||
      (limit != 0 && world_->keys.pinned_bytes() + bytes.size() > limit))
    return ENOMEM;
  return 0;
}

ibv_mr* sim_adapter::register_memory(ibv_pd& domain, std::span<std::byte> bytes, unsigned access) {
  if (const int refusal = refusal_to_register(bytes, access)) {
    errno = refusal;
    return nullptr;
  }
  return &world_->keys.add_region(domain, bytes, access);
}

ibv_mw* sim_adapter::allocate_window(ibv_pd& domain) {
  if (world_->device.windows)
    return &world_->keys.add_window(domain);
  world_->violations.emplace_back("a window was asked of a device that has none");
  errno = EOPNOTSUPP;
  return nullptr;
}

std::unique_ptr<fabric::rc::completion_source>
sim_adapter::create_completion_queue(detail::event_loop& /*loop*/, std::uint32_t entries) {
  return std::make_unique<sim_completions>(*world_, entries);
}

} // namespace rpcrdma::sim
