// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/send_buffers.hpp"

#include <algorithm>

namespace rpcrdma::fabric::rc {

bool send_buffers::grow() {
  constexpr std::size_t slab_size = std::size_t{32} << 10U;
  constexpr unsigned pause_after_refusal = 1024;
  if (pause_ != 0) {
    --pause_;
    return false;
  }
  const std::size_t count = std::max<std::size_t>(slab_size / size_, 1);
  const std::size_t bytes = count * size_;
  // Receives for new connections matter more: they cannot do without.
  if (total_bytes_ + bytes > budget_->control_room(true) / 4)
    return false;
  slab& added = slabs_.emplace_front();
  if (added.memory.open(domain_, *budget_, bytes) != 0) {
    slabs_.pop_front();
    pause_ = pause_after_refusal;
    return false;
  }
  total_bytes_ += bytes;
  added.buffers.resize(count);
  for (std::size_t index = 0; index < count; ++index) {
    added.buffers[index] = {added.memory.data() + (index * size_), added.memory.key()};
    give_back(added.buffers[index]);
  }
  return true;
}

} // namespace rpcrdma::fabric::rc
