// SPDX-License-Identifier: BSD-3-Clause
#include "sockets/socket.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <fmt/format.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <random>

namespace rpcrdma::sockets {
namespace {

bool is_ipv6(const endpoint& address) noexcept { return address.data()->sa_family == AF_INET6; }

void set_option(const descriptor& socket, int level, int name, int value) {
  if (::setsockopt(socket.get(), level, name, &value, sizeof value) != 0)
    throw exception(errc::fabric_failure, fmt::format("cannot set option {} of a TCP socket: {}",
                                                      name, posix::errno_text(errno)));
}

void set_tos(const descriptor& socket, const endpoint& address, std::optional<std::uint8_t> tos) {
  if (tos && is_ipv6(address))
    set_option(socket, IPPROTO_IPV6, IPV6_TCLASS, *tos);
  else if (tos)
    set_option(socket, IPPROTO_IP, IP_TOS, *tos);
}

descriptor open_socket(scheme kind, const endpoint& address) {
  descriptor socket(
      ::socket(address.data()->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (const int number = errno; !socket)
    throw exception(number == EAFNOSUPPORT ? errc::unsupported : errc::fabric_failure,
                    fmt::format("cannot open a socket for {}: {}{}", url_of(kind, address),
                                posix::errno_text(number),
                                number == EMFILE ? "; raise the limit with `ulimit -n`" : ""));
  return socket;
}

error bind_error(scheme kind, const char* action, const endpoint& local, int number) {
  const auto because = [&](errc code, const std::string& cause) {
    return error(code, fmt::format("cannot {} {}: {}", action, url_of(kind, local), cause));
  };
  switch (number) {
  case EADDRINUSE:
    return because(errc::address_in_use, describe_tcp_port_in_use(local));
  case EADDRNOTAVAIL:
    return because(errc::bad_address, "no interface of this host has that address");
  case EACCES:
    return because(errc::fabric_failure,
                   "permission denied; a port below 1024 needs CAP_NET_BIND_SERVICE");
  default:
    return because(errc::fabric_failure, posix::errno_text(number));
  }
}

error connect_error(scheme kind, const endpoint& peer, int number) {
  const auto because = [&](errc code, const std::string& cause) {
    return error(code, fmt::format("cannot connect to {}: {}", url_of(kind, peer), cause));
  };
  switch (number) {
  case ECONNREFUSED:
    return because(errc::refused, "connection refused; nothing listens on that port");
  case ECONNRESET:
  case EPIPE:
    return because(errc::refused, "connection refused; the listener reset it");
  case ENETUNREACH:
  case EHOSTUNREACH:
  case ENETDOWN:
  case EHOSTDOWN:
  case EADDRNOTAVAIL:
    return because(errc::no_route, fmt::format("no route ({})", posix::errno_text(number)));
  case ETIMEDOUT:
    return because(errc::timed_out, "the host does not answer");
  default:
    return because(errc::fabric_failure, posix::errno_text(number));
  }
}

/// `host`, or with none every address of the peer's IP version, at this port.
endpoint at_port(const std::optional<endpoint>& host, const endpoint& peer, std::uint16_t port) {
  sockaddr_in6 address{}; // The port is at the same place in both families.
  address.sin6_family = peer.data()->sa_family;
  if (host)
    std::memcpy(&address, host->data(), host->size());
  address.sin6_port = htons(port);
  return endpoint(reinterpret_cast<const sockaddr&>(address));
}

/// With `may_be_taken`, a source port that is in use gives no socket instead of an exception.
descriptor connect_from(scheme kind, const endpoint& peer, const std::optional<endpoint>& source,
                        std::optional<std::uint8_t> tos, bool may_be_taken) {
  descriptor socket = open_socket(kind, peer);
  tune(socket, peer, tos);
  // Otherwise its TIME_WAIT keeps the port from a later connection or listener, siw's among them.
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  // This only saves ports, so an emulator that lacks it is no reason to fail.
  if (const int on = 1; source && source->port() == 0)
    ::setsockopt(socket.get(), IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, &on, sizeof on);
  if (source && ::bind(socket.get(), source->data(), source->size()) != 0) {
    if (may_be_taken && errno == EADDRINUSE)
      return {};
    throw exception(bind_error(kind, "connect from", *source, errno));
  }
  if (::connect(socket.get(), peer.data(), peer.size()) == 0 || errno == EINPROGRESS)
    return socket;
  // With SO_REUSEADDR, it is `connect` that finds another connection on the same pair of ports.
  if (may_be_taken && errno == EADDRNOTAVAIL)
    return {};
  throw exception(connect_error(kind, peer, errno));
}

} // namespace

std::string url_of(scheme kind, const endpoint& address) {
  return (kind == scheme::tcp ? "tcp://" : "iwarp://") + address.to_string();
}

descriptor listen_on(scheme kind, const endpoint& local, std::optional<std::uint8_t> tos) {
  descriptor socket = open_socket(kind, local);
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (is_ipv6(local))
    set_option(socket, IPPROTO_IPV6, IPV6_V6ONLY, 1);
  set_tos(socket, local, tos);
  if (::bind(socket.get(), local.data(), local.size()) != 0 ||
      ::listen(socket.get(), SOMAXCONN) != 0)
    throw exception(bind_error(kind, "listen on", local, errno));
  return socket;
}

descriptor start_connecting(scheme kind, const endpoint& peer,
                            const std::optional<endpoint>& source, std::optional<std::uint8_t> tos,
                            port_choice port) {
  if (source && is_ipv6(*source) != is_ipv6(peer))
    throw exception(errc::bad_address,
                    fmt::format("cannot connect to {} from {}: one is IPv4 and the other IPv6",
                                url_of(kind, peer), source->host()));
  if (source && source->port() != 0)
    return connect_from(kind, peer, source, tos, false);
  const auto from_port = [&](unsigned number) {
    return connect_from(kind, peer, at_port(source, peer, static_cast<std::uint16_t>(number)), tos,
                        true);
  };
  if (descriptor socket = port.preferred != 0 ? from_port(port.preferred) : descriptor())
    return socket;
  if (!port.reserved)
    return connect_from(kind, peer, source, tos, false);

  constexpr unsigned first = 665;
  constexpr unsigned count = IPPORT_RESERVED - first;
  const unsigned start = std::random_device()() % count;
  for (unsigned step = 0; step < count; ++step)
    if (descriptor socket = from_port(first + ((start + step) % count)))
      return socket;
  throw exception(errc::address_in_use,
                  fmt::format("cannot connect to {}: every reserved source port, from {} to {}, is "
                              "in use",
                              url_of(kind, peer), first, first + count - 1));
}

void reset_on_close(const descriptor& socket) noexcept {
  const linger at_once{.l_onoff = 1, .l_linger = 0};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
}

void tune(const descriptor& socket, const endpoint& peer, std::optional<std::uint8_t> tos) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  // Bulk data that waits in the kernel goes cold in the cache. This does not limit what is in
  // flight.
  set_option(socket, IPPROTO_TCP, TCP_NOTSENT_LOWAT, 32 * 1024);
  set_tos(socket, peer, tos);
  // There is no network to measure or to pace for, and BBR spends a tenth of a core doing both.
  // Every kernel has Reno, and allows it to every user.
  if (constexpr std::string_view reno = "reno"; is_loopback(peer))
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_CONGESTION, reno.data(), reno.size());
}

error connect_result(scheme kind, const descriptor& socket, const endpoint& peer) {
  int number = 0;
  socklen_t size = sizeof number;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &number, &size) != 0)
    number = errno;
  // With nothing listening on an ephemeral port of this host, TCP may connect a socket to itself.
  if (number == 0 && local_address(socket).to_string() == peer.to_string())
    number = ECONNREFUSED;
  return number == 0 ? error() : connect_error(kind, peer, number);
}

endpoint local_address(const descriptor& socket) noexcept {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  return ::getsockname(socket.get(), address, &size) == 0 ? endpoint(*address) : endpoint();
}

std::size_t effective_mss(const descriptor& socket) noexcept {
  int mss = 0;
  socklen_t size = sizeof mss;
  const bool known = ::getsockopt(socket.get(), IPPROTO_TCP, TCP_MAXSEG, &mss, &size) == 0;
  return known && mss > 0 ? static_cast<std::size_t>(mss) : TCP_MSS_DEFAULT;
}

bool is_loopback(const endpoint& address) {
  const std::string host = address.host();
  return host.starts_with("127.") || host == "::1";
}

ssize_t receive_into(const descriptor& socket, std::span<iovec> pieces) noexcept {
  msghdr message{};
  message.msg_iov = pieces.data();
  message.msg_iovlen = pieces.size();
  return ::recvmsg(socket.get(), &message, 0);
}

ssize_t receive_into(const descriptor& socket, std::span<std::byte> first,
                     std::span<std::byte> second) noexcept {
  if (first.empty())
    return ::recv(socket.get(), second.data(), second.size(), 0);
  std::array<iovec, 2> pieces{{{first.data(), first.size()}, {second.data(), second.size()}}};
  return receive_into(socket, pieces);
}

ssize_t send_from(const descriptor& socket, std::span<iovec> pieces, int flags) noexcept {
  if (pieces.size() == 1)
    return ::send(socket.get(), pieces[0].iov_base, pieces[0].iov_len, flags);
  msghdr message{};
  message.msg_iov = pieces.data();
  message.msg_iovlen = pieces.size();
  return ::sendmsg(socket.get(), &message, flags);
}

} // namespace rpcrdma::sockets
