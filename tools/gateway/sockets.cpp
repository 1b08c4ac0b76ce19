// SPDX-License-Identifier: BSD-3-Clause
#include "gateway/sockets.hpp"

#include <boost/asio/post.hpp>
#include <fmt/format.h>

namespace rpcrdma::gateway {
namespace {

struct port_range {
  std::size_t first;
  std::size_t count;
  std::size_t attempts;
};
/// The reserved ports that the Linux NFS client uses.
constexpr port_range reserved_ports{665, 359, 359};
/// Above the range from which Linux picks. The last attempt leaves the choice to it.
constexpr port_range ordinary_ports{61'000, 4'536, 32};

port_range source_ports(const settings& config) {
  if (config.source && config.source->port() != 0)
    return {config.source->port(), 1, 1};
  return config.reserved_port ? reserved_ports : ordinary_ports;
}

socket_error bind_source(tcp::socket& socket, const settings& config, const endpoint& server,
                         std::size_t port) {
  const tcp protocol = to_asio(server).protocol();
  tcp::endpoint local = config.source ? to_asio(*config.source) : tcp::endpoint(protocol, 0);
  local.port(static_cast<std::uint16_t>(port));

  socket_error failure;
  socket = tcp::socket(socket.get_executor());
  if (!socket.open(protocol, failure) &&
      !socket.set_option(tcp::socket::reuse_address(true), failure))
    return socket.bind(local, failure);
  return failure;
}

/// With SO_REUSEADDR, it is `connect` that finds another connection on the same pair of ports.
bool port_is_taken(const socket_error& failure) {
  return failure == asio::error::address_in_use ||
         failure == boost::system::errc::address_not_available;
}

} // namespace

void check_source(asio::io_context& io, const settings& config) {
  if (!config.source && !config.reserved_port)
    return;
  tcp::socket probe(io);
  const endpoint& family = config.source ? *config.source : config.servers.front();
  const socket_error failure = bind_source(probe, config, family, source_ports(config).first);
  if (failure == asio::error::access_denied)
    throw exception(errc::unsupported, "a reserved source port needs root or CAP_NET_BIND_SERVICE");
  if (failure && failure != asio::error::address_in_use)
    throw exception(errc::bad_address, "bind the source address: " + failure.message());
}

tcp_dialer::tcp_dialer(asio::io_context& io, const settings& config, const endpoint& client)
    : config_(config), socket_(io), deadline_(io), seed_(std::hash<std::string>()(client.host())) {}

void tcp_dialer::start(handler on_done) {
  on_done_ = std::move(on_done);
  try_server();
}

void tcp_dialer::cancel() {
  on_done_ = nullptr;
  deadline_.cancel();
  socket_ = tcp::socket(socket_.get_executor());
}

void tcp_dialer::try_server() {
  attempt_ = 0;
  deadline_.expires_after(config_.transport.connection.connect_timeout);
  deadline_.async_wait([self = shared_from_this(), server = server_](const socket_error& failure) {
    if (!failure && self->server_ == server)
      self->socket_ = tcp::socket(self->socket_.get_executor());
  });
  try_port();
}

void tcp_dialer::try_port() {
  const port_range ports = source_ports(config_);
  const bool any_port = ports.count > ports.attempts && attempt_ + 1 == ports.attempts;
  const std::size_t port = any_port ? 0 : ports.first + ((seed_ + attempt_) % ports.count);
  const endpoint& server = config_.servers[server_];

  const auto next = [self = shared_from_this()](const socket_error& failure) {
    self->on_connected(failure);
  };
  if (const socket_error failure = bind_source(socket_, config_, server, port))
    asio::post(socket_.get_executor(), [next, failure] { next(failure); });
  else
    socket_.async_connect(to_asio(server), next);
}

void tcp_dialer::on_connected(const socket_error& failure) {
  if (!on_done_)
    return;
  const bool timed_out = deadline_.expiry() <= asio::steady_timer::clock_type::now();
  if (!failure && socket_.is_open())
    finish({});
  else if (!timed_out && port_is_taken(failure) && ++attempt_ < source_ports(config_).attempts)
    try_port();
  else if (++server_ < config_.servers.size())
    try_server();
  else if (timed_out)
    finish("no answer within --connect-timeout");
  else
    finish(port_is_taken(failure) ? "no source port is free" : failure.message());
}

void tcp_dialer::finish(const std::string& failure) {
  deadline_.cancel();
  std::exchange(on_done_, nullptr)(std::move(socket_), failure);
}

void limit_stalls(tcp::socket& socket, std::chrono::milliseconds limit) {
  const int milliseconds = static_cast<int>(limit.count()); // The flag allows a day at most.
  ::setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_USER_TIMEOUT, &milliseconds,
               sizeof milliseconds);
}

} // namespace rpcrdma::gateway
