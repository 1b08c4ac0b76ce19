// SPDX-License-Identifier: BSD-3-Clause
#include "sockets/listening_socket.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

namespace rpcrdma::sockets {
namespace {

constexpr std::chrono::milliseconds accept_pause{20};

constexpr bool is_shortage(int number) noexcept {
  return number == EMFILE || number == ENFILE || number == ENOBUFS || number == ENOMEM;
}

} // namespace

listening_socket::listening_socket(detail::event_loop& loop, scheme kind, const endpoint& local,
                                   std::optional<std::uint8_t> tos,
                                   callback<std::uint32_t> on_ready)
    : loop_(&loop), kind_(kind), socket_(listen_on(kind, local, tos)),
      local_(local_address(socket_)), watch_(loop, std::move(on_ready)),
      resumption_(loop, [this] { watch_.set(socket_.get(), EPOLLIN); }) {
  watch_.set(socket_.get(), EPOLLIN);
}

std::optional<accepted_socket> listening_socket::accept() {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  descriptor accepted(::accept4(socket_.get(), peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  const int number = accepted ? 0 : errno;
  const bool was_starved = std::exchange(starved_, is_shortage(number));
  if (starved_) {
    if (!was_starved)
      loop_->log_limited(log_level::warning,
                         fmt::format("cannot accept on {} for now: {}", url_of(kind_, local_),
                                     posix::errno_text(number)));
    pause();
  }
  if (!accepted)
    return std::nullopt;
  return accepted_socket{std::move(accepted), endpoint(*peer)};
}

/// The socket stays readable, so watching it would spin.
void listening_socket::pause() {
  watch_.stop();
  resumption_.set(loop_->now() + accept_pause);
}

} // namespace rpcrdma::sockets
