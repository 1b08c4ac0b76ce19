// SPDX-License-Identifier: BSD-3-Clause
#include "transport/message_body.hpp"

namespace rpcrdma {

reader::reader(const message& source, std::size_t offset) noexcept
    : source_(&source), total_(source.size()), later_(total_) {
  skip(offset);
}

bool reader::require(std::size_t length) noexcept {
  if (length <= remaining())
    return true;
  here_ = {};
  later_ = 0;
  ok_ = false;
  return false;
}

std::span<const std::byte> reader::some(std::size_t limit) noexcept {
  if (here_.empty() && later_ != 0) {
    here_ = detail::access::body(*source_)->parts[next_part_++].bytes.bytes();
    later_ -= here_.size();
  }
  const auto taken = here_.first(std::min(limit, here_.size()));
  here_ = here_.subspan(taken.size());
  return taken;
}

void reader::skip(std::size_t length) noexcept {
  if (require(length))
    while (length != 0)
      length -= some(length).size();
}

void reader::copy(std::span<std::byte> to) noexcept {
  if (!require(to.size())) {
    std::ranges::fill(to, std::byte{0});
    return;
  }
  while (!to.empty()) {
    const auto piece = some(to.size());
    if (piece.data() != to.data())
      std::memmove(to.data(), piece.data(), piece.size());
    to = to.subspan(piece.size());
  }
}

std::uint32_t reader::split_u32() noexcept {
  std::array<std::byte, 4> word{};
  copy(word);
  return wire::load32(word.data());
}

} // namespace rpcrdma
