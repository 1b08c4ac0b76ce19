// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "posix/descriptor.hpp"

#include <rpcrdma/callback.hpp>

#include <atomic>
#include <cstddef>

namespace rpcrdma::detail {

/// Something for an engine's thread to do.
class mailbox_entry {
public:
  /// Runs on the engine's thread, and owns the entry from then on.
  virtual void deliver() = 0;

protected:
  ~mailbox_entry() = default;

private:
  friend class mailbox;
  mailbox_entry* next_ = nullptr;
};

/// The lock-free way into an engine from other threads. It lasts while any sender holds it.
class mailbox {
public:
  mailbox();

  /// False if the engine has gone: the entry is then still the caller's.
  [[nodiscard]] bool send(mailbox_entry& item) noexcept;
  /// Runs `task` on the engine's thread, or drops it if the engine has gone.
  void post(callback<> task);
  /// Makes `wakeup_descriptor` readable, if the engine is asleep. Safe in a signal handler.
  void wake() noexcept;

  // The rest is for the engine's thread.

  [[nodiscard]] int wakeup_descriptor() const noexcept { return wakeup_.get(); }
  void clear_wakeup() noexcept;
  /// An engine says that it may sleep, and then looks for work once more.
  void set_asleep(bool asleep) noexcept { asleep_.store(asleep); }
  [[nodiscard]] bool empty() const noexcept { return head_.load() == nullptr; }
  /// Delivers what has arrived, oldest first. Returns how many.
  std::size_t deliver();
  /// Refuses further entries, unless some are waiting: then returns false.
  [[nodiscard]] bool close() noexcept;

private:
  [[nodiscard]] mailbox_entry* closed_mark() noexcept {
    return reinterpret_cast<mailbox_entry*>(this);
  }

  std::atomic<mailbox_entry*> head_{nullptr};
  std::atomic<bool> asleep_{false};
  posix::descriptor wakeup_;
};

} // namespace rpcrdma::detail
