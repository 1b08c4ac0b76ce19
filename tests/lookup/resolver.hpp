// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// This program's getaddrinfo. It knows one name, and otherwise takes only numeric addresses, so no
// query ever leaves the process.

#include <atomic>

namespace rpcrdma::test {

inline constexpr const char* host_name = "server.invalid";

/// It has no lock, so that it still works after a fork.
struct resolver_state {
  std::atomic<const char*> address{nullptr}; ///< What the name stands for. Null fails the lookup.
  std::atomic<bool> hangs{false};            ///< Lookups of the name wait while this is set.
  std::atomic<int> calls{0};                 ///< For any host.
  std::atomic<int> waiting{0};
  std::atomic<bool> took_signals{
      false}; ///< A thread other than the main one had SIGTERM unblocked.
};
resolver_state& resolver();

} // namespace rpcrdma::test
