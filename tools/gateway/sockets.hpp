// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Making TCP connections: accepting clients, and dialling the server.

#include "gateway/settings.hpp"

#include <utility> // Asio 1.81 uses it without including it.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace rpcrdma::gateway {

namespace asio = boost::asio;
using tcp = asio::ip::tcp;
using socket_error = boost::system::error_code;

[[nodiscard]] tcp::endpoint to_asio(const endpoint& address);
[[nodiscard]] inline endpoint from_asio(const tcp::endpoint& address) {
  return endpoint(*address.data());
}

/// Accepts connections until it is destroyed.
class tcp_listener {
public:
  /// `place` says which loop the next socket will belong to. Both functions run on `io`.
  /// Throws `exception` with the cause.
  tcp_listener(asio::io_context& io, const url& address, std::function<asio::io_context&()> place,
               std::function<void(tcp::socket)> on_accept);

  /// The address as it was given, with the real port.
  [[nodiscard]] const url& address() const noexcept { return address_; }

private:
  void accept();

  url address_;
  tcp::acceptor acceptor_;
  asio::steady_timer pause_;
  std::function<asio::io_context&()> place_;
  std::function<void(tcp::socket)> on_accept_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>(); ///< Handlers may outlive this object.
};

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

/// Has the kernel break the connection once the peer's host has been silent for about this long.
void limit_silence(tcp::socket& socket, std::chrono::milliseconds limit);

} // namespace rpcrdma::gateway
