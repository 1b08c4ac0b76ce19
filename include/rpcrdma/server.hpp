// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// The side that listens and answers calls, which RFC 8166 calls the responder.

#include <rpcrdma/address.hpp>
#include <rpcrdma/connection.hpp>
#include <rpcrdma/engine.hpp>
#include <rpcrdma/request.hpp>

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>

namespace rpcrdma {

namespace detail {
class acceptor;
}

/// The limits and hooks of a server. Each hook may be empty.
struct server_options {
  /// The options for each connection that the server accepts.
  connection_options transport{};

  /// With this many connections, the server refuses further peers when they connect.
  std::size_t max_connections = 4096;
  /// A connection is closed when its transfers make no progress for this long, or when one of them
  /// has kept other calls waiting for memory for a tenth of it. It has to be more than 0.
  std::chrono::milliseconds stall_timeout{30'000};

  /// Sees each connect request, on the listening engine's thread. Returns the engine that will own
  /// the connection, which has the same context, or null to refuse. The default is the listener's.
  std::function<engine*(const endpoint& peer)> on_accept{};
  /// Runs on the thread of a connection's engine when it is up, before its first request.
  std::function<void(const connection&)> on_connect{};
  /// Runs on the thread of a connection's engine when it has ended, after its last request. The
  /// error says why it ended.
  std::function<void(const connection&, const error&)> on_close{};
};

/// A responder: a listener and its connections. It belongs to its engine's thread.
class RPCRDMA_API server {
public:
  /// Listens on the first address of the host, and nowhere else. Throws `exception` with the cause,
  /// such as `errc::address_in_use` or `errc::no_device`.
  server(engine& driver, const url& address, request_handler on_request,
         server_options options = {});
  server(const server&) = delete;
  server& operator=(const server&) = delete;
  /// Frees the port and closes the connections. No handler or hook runs afterwards: this waits for
  /// any that is running on another engine's thread, so hold nothing that such a handler needs.
  ~server();

  /// Returns the address as it was given, but with the port that the server really has.
  [[nodiscard]] const url& address() const noexcept;
  /// Frees the port, and goes on serving the connections that are open.
  void stop_listening();

private:
  std::shared_ptr<detail::acceptor> acceptor_;
};

} // namespace rpcrdma
