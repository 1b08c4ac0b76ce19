// SPDX-License-Identifier: BSD-3-Clause
#include "sockets/staging_areas.hpp"

#include "engine/access.hpp"

#include <algorithm>
#include <cstdint>
#include <memory>

namespace rpcrdma::sockets {
namespace {

struct alignas(64) area_bytes {
  std::array<std::byte, staging_areas::size> bytes;
};

buffer make_area(detail::memory& owner) {
  auto made = std::make_unique<area_bytes>();
  const std::span<std::byte> bytes = made->bytes;
  return owner.adopt(bytes, [freed_with_this_hook = std::move(made)] {});
}

/// Other threads can only drop references that they have, so a free area stays free.
bool is_free(const buffer& area) noexcept {
  return area.empty() ||
         detail::access::owner(area)->references.load(std::memory_order_acquire) == 1;
}

} // namespace

staging_areas::staging_areas(detail::memory& owner) : owner_(&owner), areas_{make_area(owner)} {}

buffer staging_areas::share(std::span<const std::byte> bytes) {
  const std::size_t offset = reinterpret_cast<std::uintptr_t>(bytes.data()) -
                             reinterpret_cast<std::uintptr_t>(current_->data());
  if (offset >= size)
    return {};
  if (reserve_ == nullptr) {
    auto* const other = std::ranges::find_if(
        areas_, [this](const buffer& each) { return &each != current_ && is_free(each); });
    if (other == areas_.end())
      return {};
    if (other->empty())
      *other = make_area(*owner_);
    reserve_ = other;
  }
  return current_->slice(offset, bytes.size());
}

void staging_areas::end_sharing() noexcept {
  if (!is_free(*current_))
    current_ = reserve_;
  reserve_ = nullptr;
}

} // namespace rpcrdma::sockets
