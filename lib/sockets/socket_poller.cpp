// SPDX-License-Identifier: BSD-3-Clause
#include "sockets/socket_poller.hpp"

#include <algorithm>

namespace rpcrdma::sockets {

void socket_poller::busy_socket::watch_again() {
  if (std::exchange(streak, 0) >= busy_streak)
    socket->set_watched(true);
}

void socket_poller::note_activity(polled_socket& socket) {
  auto* place = std::ranges::find(busy_sockets_, &socket, &busy_socket::socket);
  if (place == busy_sockets_.end()) {
    place = std::ranges::min_element(busy_sockets_, {}, &busy_socket::last_active);
    if (place->socket != nullptr) {
      crowded_until_ = pass_ + crowded_period;
      arm();
    }
  }
  place->socket = &socket;
  place->last_active = pass_;
}

void socket_poller::remove(const polled_socket& socket) noexcept {
  --sockets_;
  for (busy_socket& entry : busy_sockets_)
    if (entry.socket == &socket)
      entry = {};
}

std::size_t socket_poller::poll() {
  if (!loop_->spinning()) {
    arm();
    return 0;
  }
  std::size_t tried = 0;
  std::size_t active = 0;
  if (++pass_ >= crowded_until_) {
    for (busy_socket& entry : busy_sockets_) {
      if (entry.socket != nullptr) {
        ++tried;
        active += try_directly(entry) ? 1U : 0U;
      }
    }
  }
  if (tried < sockets_ && (tried == 0 || pass_ % epoll_interval == 0))
    loop_->check_descriptors();
  return active;
}

bool socket_poller::arm() {
  for (busy_socket& entry : busy_sockets_)
    entry.watch_again();
  return true;
}

bool socket_poller::try_directly(busy_socket& entry) {
  const bool active = entry.socket->try_io();
  if (entry.socket == nullptr)
    return true; // It has closed.
  if (active) {
    entry.last_active = pass_;
    if (++entry.streak == busy_streak)
      entry.socket->set_watched(false);
  } else if (pass_ - entry.last_active > idle_period) {
    entry.watch_again();
    entry = {};
  }
  return active;
}

} // namespace rpcrdma::sockets
