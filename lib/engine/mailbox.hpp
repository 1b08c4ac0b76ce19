// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "engine/descriptor.hpp"

#include <rpcrdma/callback.hpp>

#include <atomic>
#include <cstddef>

namespace rpcrdma::detail {

/// Something for an engine's thread to do.
class letter {
public:
  /// Runs on the engine's thread, and owns the letter from then on.
  virtual void deliver() = 0;

protected:
  ~letter() = default;

private:
  friend class mailbox;
  letter* next_ = nullptr;
};

/// The lock-free way into an engine from other threads. It lasts while any sender holds it.
class mailbox {
public:
  mailbox();

  /// False if the engine has gone: the letter is then still the caller's.
  [[nodiscard]] bool send(letter& item) noexcept;
  /// Runs `task` on the engine's thread, or drops it if the engine has gone.
  void post(callback<> task);
  /// Makes `doorbell` readable, if the engine is asleep. Safe in a signal handler.
  void wake() noexcept;

  // The rest is for the engine's thread.

  [[nodiscard]] int doorbell() const noexcept { return doorbell_.get(); }
  void silence() noexcept;
  /// An engine says that it may sleep, and then looks for work once more.
  void set_asleep(bool asleep) noexcept { asleep_.store(asleep); }
  [[nodiscard]] bool empty() const noexcept { return head_.load() == nullptr; }
  /// Delivers what has arrived, oldest first. Returns how many.
  std::size_t deliver();
  /// Refuses further letters, unless some are waiting: then returns false.
  [[nodiscard]] bool close() noexcept;

private:
  [[nodiscard]] letter* closed_mark() noexcept { return reinterpret_cast<letter*>(this); }

  std::atomic<letter*> head_{nullptr};
  std::atomic<bool> asleep_{false};
  descriptor doorbell_;
};

} // namespace rpcrdma::detail
