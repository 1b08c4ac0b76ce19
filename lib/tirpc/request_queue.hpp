// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/request.hpp>

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <deque>
#include <mutex>
#include <system_error>

namespace rpcrdma::tirpc {

/// Carries requests from the engine's thread to the one that runs libtirpc. Credits bound it.
///
/// Its descriptor holds one byte while any request waits. That is a stream socket, and no eventfd,
/// because some servers ask for SO_TYPE to learn whether they may offer long transfers.
class request_queue {
public:
  request_queue() {
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, sockets_.data()) != 0)
      throw std::system_error(errno, std::generic_category(), "cannot make a socket pair");
  }
  request_queue(const request_queue&) = delete;
  request_queue& operator=(const request_queue&) = delete;
  ~request_queue() {
    for (const int each : sockets_)
      close(each);
  }

  [[nodiscard]] int descriptor() const noexcept { return sockets_[0]; }

  void push(request call) {
    const std::scoped_lock lock(mutex_);
    waiting_.push_back(std::move(call));
    if (waiting_.size() == 1)
      send(sockets_[1], "", 1, MSG_NOSIGNAL);
  }

  /// The oldest request, or an empty one.
  request pop() {
    const std::scoped_lock lock(mutex_);
    if (waiting_.empty())
      return {};
    request oldest = std::move(waiting_.front());
    waiting_.pop_front();
    if (char byte = 0; waiting_.empty())
      recv(sockets_[0], &byte, 1, MSG_DONTWAIT);
    return oldest;
  }

  [[nodiscard]] bool empty() const {
    const std::scoped_lock lock(mutex_);
    return waiting_.empty();
  }

private:
  std::array<int, 2> sockets_{};
  mutable std::mutex mutex_;
  std::deque<request> waiting_;
};

} // namespace rpcrdma::tirpc
