// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "tirpc/engine_thread.hpp"

#include <chrono>
#include <memory>

namespace rpcrdma::tirpc {

/// A `server` that runs apart from the thread that runs libtirpc, and hands that thread its calls
/// one at a time. Each call that is taken gets one reply before the next is taken.
class call_source {
public:
  /// How many calls to serve before the loop's other transports get their turn.
  static constexpr unsigned batch = 8;
  /// How long replies that are on their way get when the handle is destroyed. On TCP a reply is
  /// with the kernel once it is sent, and so a server may leave right after one.
  static constexpr std::chrono::seconds last_replies{1};

  struct call {
    const message* body = nullptr; ///< Null if no call waits. It lasts until the reply.
    endpoint peer;
  };

  call_source() = default;
  call_source(const call_source&) = delete;
  call_source& operator=(const call_source&) = delete;
  virtual ~call_source() = default;

  /// Is readable while calls wait. It is a stream socket, and no eventfd, because some servers ask
  /// for SO_TYPE to learn whether they may offer long transfers.
  [[nodiscard]] virtual int descriptor() const noexcept = 0;
  [[nodiscard]] virtual std::uint16_t port() const noexcept = 0;

  /// Throws `errc::closed` if no call will ever come again.
  virtual call take() = 0;
  /// Whether to take another call without going back to `poll`.
  [[nodiscard]] virtual bool has_more() = 0;
  /// Memory for `size` bytes at `offset` of the reply, which spares them a copy. It may be empty.
  virtual buffer reply_memory(std::size_t offset, std::size_t size) = 0;
  virtual void reply(message answer) = 0;
};

/// Serves on a thread of this process, with the context of `wanted`.
std::unique_ptr<call_source> serve_on_thread(const url& address, const settings& wanted);
/// Serves in a helper process, which the caller's fork(2) and seteuid(2) cannot disturb.
std::unique_ptr<call_source> serve_in_helper(const url& address, const settings& wanted);

} // namespace rpcrdma::tirpc
