// SPDX-License-Identifier: BSD-3-Clause
#include "common/tcp_listener.hpp"

#include "common/console.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <fmt/format.h>

#include <cstring>

namespace rpcrdma::cli {

tcp::endpoint to_asio(const endpoint& address) {
  tcp::endpoint converted;
  std::memcpy(converted.data(), address.data(), address.size());
  return converted;
}

tcp_listener::tcp_listener(asio::io_context& io, const url& address,
                           std::function<asio::io_context&()> place,
                           std::function<void(tcp::socket)> on_accept)
    : address_(address), acceptor_(io), pause_(io), place_(std::move(place)),
      on_accept_(std::move(on_accept)) {
  const endpoint local = address.resolve().front();
  try {
    acceptor_ = tcp::acceptor(io, to_asio(local));
  } catch (const boost::system::system_error& failure) {
    if (failure.code() == asio::error::address_in_use)
      throw exception(errc::address_in_use, fmt::format("listen on {}: {}", address.to_string(),
                                                        describe_tcp_port_in_use(local)));
    throw exception(errc::bad_address,
                    fmt::format("listen on {}: {}", address.to_string(), failure.code().message()));
  }
  address_.port = acceptor_.local_endpoint().port();
  accept();
}

void tcp_listener::accept() {
  const std::weak_ptr alive = alive_;
  acceptor_.async_accept(place_(), [this, alive](const socket_error& failure, tcp::socket socket) {
    if (alive.expired())
      return;
    if (!failure) {
      on_accept_(std::move(socket));
      accept();
      return;
    }
    // Out of descriptors, most likely. The client is still queued, so trying again would spin.
    say_limited(fmt::format("accept on {}: {}", address_.to_string(), failure.message()));
    pause_.expires_after(std::chrono::seconds(1));
    pause_.async_wait([this, alive](const socket_error&) {
      if (!alive.expired())
        accept();
    });
  });
}

} // namespace rpcrdma::cli
