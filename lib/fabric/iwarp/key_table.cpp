// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/key_table.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>

namespace rpcrdma::fabric::iwarp {

key_table::secret key_table::random_secret() {
  secret drawn{};
  if (::getentropy(drawn.data(), sizeof drawn) != 0)
    throw exception(errc::fabric_failure, "getentropy: " + posix::errno_text(errno));
  return drawn;
}

wire::segment key_table::open(std::span<std::byte> bytes, use purpose) {
  if (2 * open_ >= slots_.size())
    grow();
  remote_key key = draw();
  while (key == remote_key{} || slot(key).key != remote_key{})
    key = draw();
  const std::uint64_t offset = next_offset_;
  next_offset_ += detail::whole_pages(bytes.size());
  slot(key) = {.bytes = bytes, .offset = offset, .key = key, .purpose = purpose};
  ++open_;
  return {.handle = key, .length = static_cast<std::uint32_t>(bytes.size()), .offset = offset};
}

bool key_table::close(remote_key key) noexcept {
  window* found = find(key);
  if (found == nullptr)
    return false;
  *found = {};
  --open_;
  return true;
}

std::optional<fault> key_table::resolve(wire::segment wanted, use purpose,
                                        std::span<std::byte>& out) noexcept {
  const window* found = find(wanted.handle);
  if (found == nullptr)
    return fault::invalid_stag;
  if (found->purpose != purpose)
    return fault::no_rights;
  const std::uint64_t start = wanted.offset - found->offset; // Huge if it lies before the window.
  if (start > found->bytes.size() || wanted.length > found->bytes.size() - start)
    return fault::out_of_bounds;
  out = found->bytes.subspan(start, wanted.length);
  return std::nullopt;
}

key_table::window* key_table::find(remote_key key) noexcept {
  if (open_ == 0 || key == remote_key{})
    return nullptr;
  window& candidate = slot(key);
  return candidate.key == key ? &candidate : nullptr;
}

// The rounds of Speck32, a cipher whose block is as wide as a key.
remote_key key_table::draw() noexcept {
  auto high = static_cast<std::uint16_t>(drawn_ >> 16U);
  auto low = static_cast<std::uint16_t>(drawn_);
  ++drawn_;
  for (const std::uint16_t round_key : round_keys_) {
    high = static_cast<std::uint16_t>(std::rotr(high, 7) + low) ^ round_key;
    low = std::rotl(low, 2) ^ high;
  }
  return remote_key{(std::uint32_t{high} << 16U) | low};
}

// Keys that differ in their low bits still differ with one bit more, so none collide.
void key_table::grow() {
  const auto old =
      std::exchange(slots_, std::vector<window>(std::max<std::size_t>(16, 2 * slots_.size())));
  for (const window& entry : old)
    if (entry.key != remote_key{})
      slot(entry.key) = entry;
}

} // namespace rpcrdma::fabric::iwarp
