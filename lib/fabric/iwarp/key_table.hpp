// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The memory that one connection has opened to its peer.
//
// A key is a counter under a secret permutation, so one key tells nothing of the next, and none
// recurs until the 32-bit counter wraps. Offsets count the bytes exposed so far and do not wrap:
// they reveal no address, and an old segment is out of bounds even when its key does recur.

#include "fabric/fabric.hpp"
#include "fabric/iwarp/frame.hpp"

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace rpcrdma::fabric::iwarp {

class key_table {
public:
  using secret = std::array<std::uint16_t, 22>;
  /// From the kernel's generator. Throws `errc::fabric_failure`.
  [[nodiscard]] static secret random_secret();

  explicit key_table(const secret& round_keys) noexcept : round_keys_(round_keys) {}

  [[nodiscard]] wire::segment open(std::span<std::byte> bytes, use purpose);
  /// False if the key was not open.
  bool close(remote_key key) noexcept;

  /// Finds the memory that the peer names. The faults are RDMAP's.
  [[nodiscard]] std::optional<fault> resolve(wire::segment wanted, use purpose,
                                             std::span<std::byte>& out) noexcept;

private:
  struct window {
    std::span<std::byte> bytes;
    std::uint64_t offset = 0;
    remote_key key{}; ///< 0 in a free slot.
    use purpose = use::local;
  };

  window& slot(remote_key key) noexcept {
    return slots_[static_cast<std::uint32_t>(key) & (slots_.size() - 1)];
  }
  window* find(remote_key key) noexcept;
  remote_key draw() noexcept;
  void grow();

  /// Indexed by a key's low bits. A key whose slot is taken is never handed out.
  std::vector<window> slots_;
  std::size_t open_ = 0;
  std::uint64_t next_offset_ = detail::page_size;
  std::uint32_t drawn_ = 0;
  secret round_keys_;
};

} // namespace rpcrdma::fabric::iwarp
