// SPDX-License-Identifier: BSD-3-Clause
#pragma once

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

struct server_options {
  connection_options transport{};

  /// Further peers are refused at connect.
  std::size_t max_connections = 4096;
  /// A connection is closed when its transfers make no progress for this long, or when one of them
  /// has kept other calls waiting for memory for a tenth of it.
  std::chrono::milliseconds stall_timeout{30'000};

  /// Sees each connect request, on the listening engine's thread. Returns the engine that will own
  /// the connection, which has the same context, or null to refuse. The default is the listener's.
  std::function<engine*(const endpoint& peer)> on_accept{};
  /// These two run on the thread of the connection's engine, before its first request and after
  /// its last.
  std::function<void(const connection&)> on_connect{};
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
  /// Frees the port and closes the connections. No handler or hook starts afterwards, though one
  /// may still be running on another engine's thread.
  ~server();

  /// The address as it was given, with the real port.
  [[nodiscard]] const url& address() const noexcept;
  /// Frees the port, and goes on serving the connections that are open.
  void stop_listening();

private:
  std::shared_ptr<detail::acceptor> acceptor_;
};

} // namespace rpcrdma
