// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Where a server's peers come from: a fabric's listener, or a TCP socket.

#include "fabric/fabric.hpp"
#include "sockets/listening_socket.hpp"
#include "transport/channel.hpp"

namespace rpcrdma::detail {

/// A peer that asks to connect. It may move to another thread. Destroying it refuses the peer,
/// unless that has been accepted.
class arrival {
public:
  arrival() = default;
  arrival(const arrival&) = delete;
  arrival& operator=(const arrival&) = delete;
  virtual ~arrival() = default;

  [[nodiscard]] virtual endpoint peer() const = 0;
  /// Tells the peer why it is refused, where there is a way to.
  virtual void refuse_as_full() {}

  // These two follow each other, on the thread of the engine that will own the connection.
  [[nodiscard]] virtual std::shared_ptr<channel> make_channel(const channel_setup& setup) = 0;
  virtual void accept() = 0;
};

/// Destroying it frees the port at once. Accepted connections live on.
class listener {
public:
  using arrival_sink = callback<std::unique_ptr<arrival>>;

  /// Listens on the first address of the host. Throws `exception` with the cause.
  listener(event_loop& loop, const url& address, const connection_options& options,
           arrival_sink on_arrival);

  [[nodiscard]] endpoint local() const { return socket_ ? socket_->local() : fabric_->local(); }

private:
  void accept_sockets();

  arrival_sink on_arrival_;
  // It has one of these two.
  std::unique_ptr<fabric::listener> fabric_;
  std::optional<sockets::listening_socket> socket_;
};

} // namespace rpcrdma::detail
