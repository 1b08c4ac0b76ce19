// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/poll_group.hpp"

#include <algorithm>

namespace rpcrdma::fabric::rc {
namespace {

struct open_poll_groups {
  std::vector<std::weak_ptr<poll_group>> all;
};

/// The first of `known` that suits, or else a new one, which joins them.
template <class T>
std::shared_ptr<T> share_or_make(std::vector<std::weak_ptr<T>>& known, auto suits, auto make) {
  std::erase_if(known, [](const auto& entry) { return entry.expired(); });
  for (const auto& entry : known)
    if (auto candidate = entry.lock(); suits(*candidate))
      return candidate;
  std::shared_ptr<T> made = make();
  known.push_back(made);
  return made;
}

} // namespace

std::shared_ptr<poll_group> poll_group::of(event_loop& loop, link& below) {
  const auto hardware = rc::device::of(loop.context(), below);
  return share_or_make(
      loop.services().use<open_poll_groups>().all,
      [&](const poll_group& known) { return known.device_ == hardware; },
      [&] { return std::make_shared<poll_group>(loop, hardware); });
}

std::shared_ptr<completion_queue> poll_group::completions_for(std::uint32_t entries) {
  // Not every driver can resize a queue. Each new one is larger, so that there are few to poll.
  constexpr std::uint32_t smallest = 1024;
  constexpr std::uint32_t largest = 65535;
  constexpr std::uint32_t growth = 4;
  std::uint32_t wanted = smallest;
  adapter& hardware = *device_->adapter();
  return share_or_make(
      queues_,
      [&](const completion_queue& known) {
        wanted = std::max(wanted, growth * known.capacity());
        return known.has_room(entries);
      },
      [&] {
        const auto allowed = std::min({wanted, largest, hardware.capabilities().max_completions});
        return std::make_shared<completion_queue>(*loop_, hardware, std::max(allowed, entries));
      });
}

std::shared_ptr<send_buffers>
poll_group::buffers_for(const std::shared_ptr<protection_domain>& domain, std::size_t size) {
  return share_or_make(
      pools_, [&](const send_buffers& known) { return known.serves(*domain, size); },
      [&] { return std::make_shared<send_buffers>(domain, loop_->memory(), size); });
}

} // namespace rpcrdma::fabric::rc
