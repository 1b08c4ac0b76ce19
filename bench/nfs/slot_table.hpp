// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The slots of an NFSv4.1 session (RFC 8881, section 2.10.6.1). Each carries one call at a time.

#include "common/nfs/nfs4.hpp"

#include <optional>
#include <vector>

namespace rpcrdma::bench {

class slot_table {
public:
  explicit slot_table(std::uint32_t granted = 1) : slots_(granted), usable_(granted) {}

  /// How many the server wants us to use now.
  [[nodiscard]] std::uint32_t usable() const noexcept { return usable_; }
  /// The highest that is in use, or may come to be.
  [[nodiscard]] std::uint32_t highest() const noexcept {
    auto last = static_cast<std::uint32_t>(slots_.size() - 1);
    while (last >= usable_ && !slots_[last].busy)
      --last;
    return last;
  }

  /// The lowest that is free.
  std::optional<std::uint32_t> take() noexcept {
    for (std::uint32_t slot = 0; slot < usable_; ++slot)
      if (!std::exchange(slots_[slot].busy, true))
        return slot;
    return std::nullopt;
  }
  std::uint32_t next_sequence(std::uint32_t slot) noexcept { return ++slots_[slot].sequence; }

  void release(std::uint32_t slot, nfs4::slot_advice advice) noexcept {
    slots_[slot].busy = false;
    usable_ =
        std::min({advice.target, advice.highest, static_cast<std::uint32_t>(slots_.size() - 1)}) +
        1;
    // The server has forgotten these, so they start over if it offers them again.
    for (std::size_t gone = std::size_t{advice.highest} + 1; gone < slots_.size(); ++gone)
      if (!slots_[gone].busy)
        slots_[gone].sequence = 0;
  }
  /// After a SEQUENCE that failed, which leaves the server's count as it was.
  void take_back(std::uint32_t slot) noexcept { slots_[slot] = {slots_[slot].sequence - 1, false}; }

private:
  struct state {
    std::uint32_t sequence = 0;
    bool busy = false;
  };

  std::vector<state> slots_;
  std::uint32_t usable_;
};

} // namespace rpcrdma::bench
