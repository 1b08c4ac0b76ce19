// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/wire.hpp>

namespace rpcrdma::wire {

/// Reads words from contiguous bytes. Past the end it gives zeros, and remembers that.
class cursor {
public:
  explicit cursor(std::span<const std::byte> bytes) noexcept : rest_(bytes) {}

  [[nodiscard]] bool truncated() const noexcept { return truncated_; }
  [[nodiscard]] const std::byte* position() const noexcept { return rest_.data(); }

  /// Passes over `count` entries. The count is bounded before it is multiplied.
  bool skip(std::size_t count, std::size_t entry_size) noexcept {
    if (count > rest_.size() / entry_size) {
      truncated_ = true;
      rest_ = rest_.last(0);
      return false;
    }
    rest_ = rest_.subspan(count * entry_size);
    return true;
  }

  std::uint32_t word() noexcept {
    const std::byte* at = position();
    return skip(1, 4) ? load32(at) : 0;
  }

private:
  std::span<const std::byte> rest_;
  bool truncated_ = false;
};

template <class Enum> std::byte* store_enum(std::byte* to, Enum value) noexcept {
  return store32(to, static_cast<std::uint32_t>(value));
}

} // namespace rpcrdma::wire
