// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/address.hpp>

#include <utility> // Asio 1.81 uses it without including it.

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>

#include <functional>
#include <memory>

namespace rpcrdma::cli {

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

} // namespace rpcrdma::cli
