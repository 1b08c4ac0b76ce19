// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "engine/memory.hpp"

namespace rpcrdma::detail {

/// How much of the budget a client, or one connection of a server, holds for its transfers.
class memory_share {
public:
  explicit memory_share(memory& pool) noexcept : pool_(&pool) {}

  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }
  /// One transfer is always let in. More are, up to half of what is available.
  [[nodiscard]] bool admits(std::size_t demand, std::size_t available) const noexcept {
    return bytes_ == 0 || bytes_ + demand <= available / 2;
  }

  void add(std::size_t demand) noexcept {
    if (demand != 0 && bytes_ == 0)
      pool_->count_holder(1);
    bytes_ += demand;
  }
  void remove(std::size_t demand) noexcept {
    bytes_ -= demand;
    if (demand != 0 && bytes_ == 0)
      pool_->count_holder(-1);
  }

private:
  memory* pool_;
  std::size_t bytes_ = 0;
};

} // namespace rpcrdma::detail
