// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

namespace rpcrdma::detail {

/// Lets other threads run an object's callbacks until that object is destroyed.
///
/// A flag alone would not do: a thread could find it clear, and then start the callback after the
/// destructor has returned. So `close` also waits for the threads that are inside.
class callback_gate {
public:
  /// Runs `function` unless the gate is closed. The caller keeps the gate alive until this returns.
  void run(auto&& function) {
    if (const entry inside(*this); inside.admitted)
      function();
  }

  /// Returns when no other thread is inside. A callback may close its own gate.
  void close() noexcept {
    std::uint32_t own = 0;
    for (const entry* each = innermost; each != nullptr; each = each->outer)
      own += each->gate == this ? 1 : 0;
    for (std::uint32_t seen = state_.fetch_or(closed) | closed; seen != (closed | own);
         seen = state_.load())
      state_.wait(seen);
  }

private:
  static constexpr std::uint32_t closed = 1U << 31U;

  struct entry {
    explicit entry(callback_gate& entered) noexcept
        : gate(&entered), outer(std::exchange(innermost, this)),
          admitted((entered.state_.fetch_add(1) & closed) == 0) {}
    entry(const entry&) = delete;
    entry& operator=(const entry&) = delete;
    ~entry() {
      innermost = outer;
      if ((gate->state_.fetch_sub(1) & closed) != 0)
        gate->state_.notify_all();
    }

    callback_gate* gate;
    const entry* outer;
    bool admitted;
  };

  static inline constinit thread_local const entry* innermost = nullptr;
  std::atomic<std::uint32_t> state_{0}; ///< `closed`, and the number of entries.
};

} // namespace rpcrdma::detail
