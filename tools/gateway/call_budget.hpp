// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/callback.hpp>

#include <cstddef>
#include <deque>
#include <memory>
#include <mutex>

namespace rpcrdma::gateway {

/// Limits the part of the pool that calls read from TCP may hold, and shares it out in order of
/// asking. Were they to hold it all, none could get memory for its reply, and none would end.
/// Any thread may call it.
class call_budget {
  struct give_back {
    std::size_t bytes;
    void operator()(call_budget* budget) const { budget->release(bytes); }
  };

public:
  /// Bytes of the budget. Destroying it gives them back.
  using lease = std::unique_ptr<call_budget, give_back>;

  explicit call_budget(std::size_t limit) noexcept : limit_(limit) {}

  /// Returns the bytes if they are free now. Otherwise `later` gets them, on the thread that frees
  /// them. One lease may pass the limit, when it is the only one.
  [[nodiscard]] lease take(std::size_t bytes, callback<lease> later);
  /// Drops those who wait.
  void abandon();

private:
  struct waiter {
    std::size_t bytes = 0;
    callback<lease> grant;
  };

  [[nodiscard]] bool fits(std::size_t bytes) const noexcept {
    return used_ == 0 || used_ + bytes <= limit_;
  }
  void release(std::size_t bytes);

  std::mutex mutex_;
  std::size_t limit_;
  std::size_t used_ = 0;
  std::deque<waiter> waiters_;
};

} // namespace rpcrdma::gateway
