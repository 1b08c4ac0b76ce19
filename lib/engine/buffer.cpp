// SPDX-License-Identifier: BSD-3-Clause
#include "engine/memory.hpp"

#include <stdexcept>

namespace rpcrdma {

void buffer::retain() const noexcept { owner_->references.fetch_add(1, std::memory_order_relaxed); }

[[gnu::noinline]] void buffer::release() const noexcept {
  if (owner_->references.fetch_sub(1, std::memory_order_acq_rel) == 1)
    detail::memory::release(*owner_);
}

buffer buffer::slice(std::size_t offset, std::size_t length) const {
  if (offset > size_ || length > size_ - offset)
    throw std::out_of_range("buffer::slice reaches past the end of the buffer");
  buffer part = *this;
  part.data_ += offset;
  part.size_ = length;
  return part;
}

} // namespace rpcrdma
