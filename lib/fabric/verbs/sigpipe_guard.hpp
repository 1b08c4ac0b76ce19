// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// siw writes to its TCP socket from the calling thread, without MSG_NOSIGNAL. So a peer that goes
// away during a connect, accept, reject or post would end our process with SIGPIPE.

#include <infiniband/verbs.h>

#include <cerrno>
#include <csignal>

namespace rpcrdma::fabric::verbs {

/// True if calls on this device need the guard. A process that ignores the signal saves its cost.
[[nodiscard]] inline bool raises_sigpipe(const ibv_context* device) noexcept {
  struct sigaction now{};
  return device != nullptr && device->device->transport_type == IBV_TRANSPORT_IWARP &&
         ::sigaction(SIGPIPE, nullptr, &now) == 0 && now.sa_handler != SIG_IGN;
}

/// Swallows the SIGPIPE that this thread gets while it lives, and leaves `errno` alone. If the
/// thread blocks the signal itself, it stays pending.
class sigpipe_guard {
public:
  explicit sigpipe_guard(bool needed) noexcept : blocked_(needed && block()) {}
  sigpipe_guard(const sigpipe_guard&) = delete;
  sigpipe_guard& operator=(const sigpipe_guard&) = delete;
  ~sigpipe_guard() {
    if (blocked_) [[unlikely]]
      release();
  }

private:
  static sigset_t only_sigpipe() noexcept {
    sigset_t set{};
    sigaddset(&set, SIGPIPE);
    return set;
  }

  [[gnu::noinline]] static bool block() noexcept {
    const sigset_t set = only_sigpipe();
    sigset_t before{};
    return ::pthread_sigmask(SIG_BLOCK, &set, &before) == 0 && sigismember(&before, SIGPIPE) == 0;
  }

  [[gnu::noinline]] static void release() noexcept {
    const int saved = errno;
    const sigset_t set = only_sigpipe();
    const timespec at_once{};
    ::sigtimedwait(&set, nullptr, &at_once);
    ::pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
    errno = saved;
  }

  bool blocked_;
};

} // namespace rpcrdma::fabric::verbs
