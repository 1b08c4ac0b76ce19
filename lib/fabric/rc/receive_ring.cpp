// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/receive_ring.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>

namespace rpcrdma::fabric::rc {

receive_ring::receive_ring(const std::shared_ptr<protection_domain>& domain, detail::memory& budget,
                           const queue_pair_options& options) {
  const capabilities& device = domain->adapter().capabilities();
  const std::size_t most = std::min(options.receives, device.max_receives);
  const std::size_t least = std::min(options.min_receives, options.receives);
  if (most < least)
    throw exception(errc::unsupported, fmt::format("{} takes {} receives, and {} are needed",
                                                   device.name, most, least));
  const auto bytes_for = [&](std::size_t receives) {
    return (receives * options.receive_size) + options.send_size;
  };
  const std::size_t share = budget.control_room(true) / 4 / detail::page_size * detail::page_size;
  std::size_t count =
      std::clamp((share - std::min(share, options.send_size)) / options.receive_size, least, most);
  int failure = memory_.open(domain, budget, bytes_for(count));
  if ((failure == ENOMEM || failure == memory_region::over_budget) && count > least) {
    count = least;
    failure = memory_.open(domain, budget, bytes_for(count));
  }
  if (failure != 0)
    throw exception(memory_region::explain(failure, bytes_for(count), *domain, budget,
                                           detail::purpose::control));

  slots_.resize(count);
  std::byte* next = memory_.data();
  for (slot& each : slots_) {
    each.bytes = std::exchange(next, next + options.receive_size);
    each.target = {reinterpret_cast<std::uintptr_t>(each.bytes),
                   static_cast<std::uint32_t>(options.receive_size), memory_.key()};
    each.request.sg_list = &each.target;
    each.request.num_sge = 1;
  }
  spare_ = {next, memory_.key()};
}

void receive_ring::fill(std::uint64_t tag) noexcept {
  for (std::size_t index = 0; index < slots_.size(); ++index) {
    slots_[index].request.wr_id = tag | index << 1U | 1U;
    enqueue(slots_[index]);
  }
}

int receive_ring::post(link& below) noexcept {
  if (chain_ == nullptr)
    return 0;
  posted_ += std::exchange(queued_, 0);
  ibv_recv_wr* refused = nullptr;
  const int failure = below.post(*std::exchange(chain_, nullptr), refused);
  if (failure != 0)
    for (; refused != nullptr; refused = refused->next)
      --posted_;
  return failure;
}

} // namespace rpcrdma::fabric::rc
