// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/tcp_listener.hpp"

#include <fmt/format.h>

namespace rpcrdma::fabric::iwarp {

tcp_listener::handshake::handshake(tcp_listener& owner, descriptor accepted, const endpoint& from)
    : socket(std::move(accepted)), peer(from), start(owner.loop_->now()),
      watch(*owner.loop_, [this, &owner](std::uint32_t) { owner.read_request_of(*this); }) {
  watch.set(socket.get(), EPOLLIN);
}

tcp_listener::tcp_listener(event_loop& loop, const endpoint& local, const listen_options& options,
                           arrival_sink on_arrival)
    : loop_(&loop), timeout_(options.handshake_timeout), on_arrival_(std::move(on_arrival)),
      socket_(loop, scheme::iwarp, local, options.tos, [this](std::uint32_t) { accept_some(); }),
      sweep_(loop, [this] { retired_.clear(); }), expiry_(loop, [this] { expire(); }) {}

void tcp_listener::accept_some() {
  // Only now is a newcomer known to be waiting, so only now may another have to give way.
  const bool starved = socket_.is_starved();
  if ((starved || pending_.size() >= max_handshakes) && !drop_oldest_handshake() && !starved) {
    socket_.pause();
    return;
  }
  for (int i = 0;
       i < sockets::listening_socket::accepts_per_turn && pending_.size() < max_handshakes; ++i)
    if (!accept_one())
      break;
  if (!pending_.empty() && expiry_.expiry() == detail::never)
    expire();
}

bool tcp_listener::accept_one() {
  std::optional<sockets::accepted_socket> accepted = socket_.accept();
  if (!accepted)
    return false;
  try {
    pending_.emplace_back(*this, std::move(accepted->socket), accepted->peer);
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
  loop_->log_limited(log_level::info,
                     fmt::format("{} turned {} away: {}", sockets::url_of(scheme::iwarp, local()),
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
