// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/socket_poller.hpp"

#include <algorithm>

namespace rpcrdma::fabric::iwarp {

void socket_poller::note_activity(polled_socket& socket) noexcept {
  auto* place = std::ranges::find(favourites_, &socket, &favourite::socket);
  if (place == favourites_.end()) {
    place = std::ranges::min_element(favourites_, {}, &favourite::last_active);
    if (place->socket != nullptr)
      crowded_until_ = pass_ + crowded_period;
  }
  *place = {&socket, pass_};
}

void socket_poller::remove(const polled_socket& socket) noexcept {
  --sockets_;
  for (favourite& entry : favourites_)
    if (entry.socket == &socket)
      entry = {};
}

std::size_t socket_poller::poll() {
  if (sockets_ == 0 || !loop_->spinning())
    return 0;
  std::size_t tried = 0;
  std::size_t active = 0;
  if (++pass_ >= crowded_until_) {
    for (favourite& entry : favourites_) {
      if (entry.socket == nullptr)
        continue;
      ++tried;
      if (entry.socket->try_io()) {
        ++active;
        entry.last_active = entry.socket != nullptr ? pass_ : 0; // It may have closed.
      } else if (pass_ - entry.last_active > idle_period) {
        entry = {};
      }
    }
  }
  if (tried == 0 || (tried < sockets_ && pass_ % epoll_interval == 0))
    loop_->check_descriptors();
  return active;
}

} // namespace rpcrdma::fabric::iwarp
