// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Setting up the TCP contenders' sockets. All have TCP_NODELAY, and start out blocking.

#include "contenders/contenders.hpp"
#include "posix/descriptor.hpp"

#include <sys/epoll.h>

#include <array>
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>

namespace rpcrdma::bench {

using posix::descriptor;

/// Follows --source and --tos.
descriptor connect_socket(const setup& client);
/// What --source names, if anything.
std::optional<endpoint> source_of(const setup& client);

/// An epoll instance.
class ready_set {
public:
  ready_set();
  void add(int fd, epoll_data_t tag) { control(EPOLL_CTL_ADD, fd, EPOLLIN, tag); }
  void change(int fd, std::uint32_t events, epoll_data_t tag) {
    control(EPOLL_CTL_MOD, fd, events, tag);
  }
  std::span<const epoll_event> wait(std::chrono::nanoseconds limit);

private:
  void control(int what, int fd, std::uint32_t events, epoll_data_t tag);

  descriptor epoll_;
  std::array<epoll_event, 64> events_{};
};

/// Brings one server thread its share of the accepted sockets.
class socket_inbox {
public:
  socket_inbox();
  /// Readable when `take` has a socket, and after `close`.
  [[nodiscard]] int fd() const noexcept { return out_.get(); }
  /// A socket for the caller to own, or -1 if there is none.
  int take();
  /// The thread has closed a socket that it took.
  void note_closed() noexcept { --open_; }
  /// The sockets that were put here, and are still open.
  [[nodiscard]] std::size_t open() const noexcept { return open_; }

  void put(int socket);
  void close() noexcept { in_ = {}; }

private:
  descriptor in_;
  descriptor out_;
  std::atomic<std::size_t> open_{0};
};

using socket_worker = std::function<void(socket_inbox&, const std::stop_token&)>;
/// Listens, and runs `worker` on each of the server's threads.
std::unique_ptr<service> serve_sockets(const setup& server, const socket_worker& worker);

} // namespace rpcrdma::bench
