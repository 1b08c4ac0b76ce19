// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/tcp_listener.hpp"

#include <fmt/format.h>
#include <sys/socket.h>

namespace rpcrdma::fabric::iwarp {
namespace {

constexpr int accepts_per_turn = 16;
constexpr std::chrono::milliseconds accept_pause{20};

constexpr bool is_shortage(int number) noexcept {
  return number == EMFILE || number == ENFILE || number == ENOBUFS || number == ENOMEM;
}

} // namespace

tcp_listener::handshake::handshake(tcp_listener& owner, descriptor accepted, const endpoint& from)
    : socket(std::move(accepted)), peer(from), start(owner.loop_->now()),
      watch(*owner.loop_, [this, &owner](std::uint32_t) { owner.read_request_of(*this); }) {
  watch.set(socket.get(), EPOLLIN);
}

tcp_listener::tcp_listener(event_loop& loop, const endpoint& local, const listen_options& options,
                           arrival_sink on_arrival)
    : loop_(&loop), timeout_(options.handshake_timeout), on_arrival_(std::move(on_arrival)),
      socket_(listen_on(local, options.tos)), local_(local_address(socket_)),
      watch_(loop, [this](std::uint32_t) { accept_some(); }),
      sweep_(loop, [this] { retired_.clear(); }), expiry_(loop, [this] { expire(); }),
      resumption_(loop, [this] { watch_.set(socket_.get(), EPOLLIN); }) {
  watch_.set(socket_.get(), EPOLLIN);
}

void tcp_listener::accept_some() {
  // Only now is a newcomer known to be waiting, so only now may another have to give way.
  if ((starved_ || pending_.size() >= max_handshakes) && !drop_oldest_handshake() && !starved_) {
    pause();
    return;
  }
  for (int i = 0; i < accepts_per_turn && pending_.size() < max_handshakes; ++i)
    if (!accept_one())
      break;
  if (!pending_.empty() && expiry_.expiry() == detail::never)
    expire();
}

bool tcp_listener::accept_one() {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;
  auto* peer = reinterpret_cast<sockaddr*>(&storage);
  descriptor accepted(::accept4(socket_.get(), peer, &size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  const int number = accepted ? 0 : errno;
  const bool was_starved = std::exchange(starved_, is_shortage(number));
  if (starved_) {
    if (!was_starved)
      loop_->log_limited(log_level::warning,
                         fmt::format("cannot accept on {} for now: {}", url_of(local_),
                                     posix::errno_text(number)));
    pause();
  }
  if (!accepted)
    return false;
  try {
    pending_.emplace_back(*this, std::move(accepted), endpoint(*peer));
  } catch (const std::system_error& failure) {
    loop_->count(detail::stat::connections_refused);
    loop_->log_limited(log_level::warning, failure.what());
    return false;
  }
  pending_.back().position = std::prev(pending_.end());
  return true;
}

bool tcp_listener::drop_oldest_handshake() {
  if (pending_.empty() || loop_->now() - pending_.front().start < grace)
    return false;
  reject(pending_.front(), "it has sent no MPA Request, and others are waiting");
  return true;
}

/// The socket stays readable, so watching it would spin.
void tcp_listener::pause() {
  watch_.stop();
  resumption_.set(loop_->now() + accept_pause);
}

void tcp_listener::read_request_of(handshake& pending) {
  mpa_frame request;
  switch (pending.reader.read(pending.socket, request)) {
  case mpa_reader::progress::waiting:
    return;
  case mpa_reader::progress::closed:
    retire(pending);
    return;
  case mpa_reader::progress::not_mpa:
    reject(pending, "it sent no MPA Request; it may be using plain TCP");
    return;
  case mpa_reader::progress::complete:
    break;
  }
  if (const char* feature = unsupported_feature(request)) {
    send_rejection(pending.socket, request);
    reject(pending, fmt::format("it asks for {}", feature));
    return;
  }
  descriptor socket = std::move(pending.socket);
  retire(pending);
  on_arrival_(std::move(socket), pending.peer, std::move(request));
}

void tcp_listener::reject(handshake& pending, std::string_view why) {
  loop_->count(detail::stat::connections_refused);
  loop_->log_limited(log_level::info, fmt::format("{} turned {} away: {}", url_of(local_),
                                                  pending.peer.to_string(), why));
  retire(pending);
}

void tcp_listener::retire(handshake& pending) {
  pending.watch.stop();
  pending.socket = {};
  retired_.splice(retired_.end(), pending_, pending.position);
  sweep_.schedule();
}

void tcp_listener::expire() {
  while (!pending_.empty()) {
    const auto deadline = detail::after(pending_.front().start, timeout_);
    if (deadline > loop_->now()) {
      expiry_.set(deadline);
      return;
    }
    reject(pending_.front(), fmt::format("it sent no MPA Request in {} ms", timeout_.count()));
  }
}

} // namespace rpcrdma::fabric::iwarp
