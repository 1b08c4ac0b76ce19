// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "engine/event_loop.hpp"
#include "sockets/socket.hpp"

#include <optional>

namespace rpcrdma::sockets {

/// A connection that has been accepted, and belongs to no engine yet.
struct accepted_socket {
  descriptor socket;
  endpoint peer;
};

/// Listens, and outlasts a shortage of descriptors without spinning.
class listening_socket {
public:
  /// How many its owner should accept at a time, so that the engine's connections get their turn.
  static constexpr int accepts_per_turn = 16;

  /// `on_ready` runs while a peer waits. Throws `exception` with the cause.
  listening_socket(detail::event_loop& loop, scheme kind, const endpoint& local,
                   std::optional<std::uint8_t> tos, callback<std::uint32_t> on_ready);

  [[nodiscard]] const endpoint& local() const noexcept { return local_; }
  /// Nothing if no peer waits, or if descriptors or memory are short. Then it pauses.
  [[nodiscard]] std::optional<accepted_socket> accept();
  /// Whether the last `accept` failed for want of descriptors or memory.
  [[nodiscard]] bool is_starved() const noexcept { return starved_; }
  /// Leaves the peers in the kernel's queue for a moment.
  void pause();

private:
  detail::event_loop* loop_;
  scheme kind_;
  descriptor socket_;
  endpoint local_;
  bool starved_ = false;
  detail::watch watch_;
  detail::timer resumption_;
};

} // namespace rpcrdma::sockets
