// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Dialling the TCP server.

#include "common/tcp_listener.hpp"
#include "gateway/settings.hpp"

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace rpcrdma::gateway {

namespace asio = boost::asio;
using cli::from_asio;
using cli::socket_error;
using cli::tcp;
using cli::to_asio;

/// Throws `exception` if --source or --reserved-port could never be bound.
void check_source(asio::io_context& io, const settings& config);

/// Connects to the `tcp://` server on behalf of one client, trying each of its addresses.
///
/// A server's duplicate reply cache knows a TCP client by address and port. So the source port
/// follows from the client's address: a client that reconnects, even to a restarted gateway, comes
/// from the same port if that is free, and its retransmissions are recognised.
class tcp_dialer : public std::enable_shared_from_this<tcp_dialer> {
public:
  /// Gets an open socket, or the cause of the failure.
  using handler = std::function<void(tcp::socket, const std::string& failure)>;

  tcp_dialer(asio::io_context& io, const settings& config, const endpoint& client);
  void start(handler on_done);
  /// The handler will not run.
  void cancel();

private:
  void try_server();
  void try_port();
  void on_connected(const socket_error& failure);
  void finish(const std::string& failure);

  const settings& config_;
  tcp::socket socket_;
  asio::steady_timer deadline_;
  handler on_done_;
  std::size_t seed_;
  std::size_t server_ = 0;
  std::size_t attempt_ = 0;
};

/// Has the kernel break the connection once the peer has taken no bytes for about this long.
void limit_stalls(tcp::socket& socket, std::chrono::milliseconds limit);

} // namespace rpcrdma::gateway
