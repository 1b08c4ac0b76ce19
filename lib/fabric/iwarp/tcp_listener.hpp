// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Accepts TCP connections, and reads their MPA Requests.
//
// Peers that are slow over that hold a bounded number of descriptors, for a bounded time. When
// there is no room for a newcomer, the slowest gives way; if none is slow yet, the newcomer waits
// in the kernel's queue.

#include "fabric/fabric.hpp"
#include "fabric/iwarp/handshake.hpp"
#include "sockets/listening_socket.hpp"

#include <chrono>
#include <cstddef>
#include <list>
#include <memory>
#include <string_view>

namespace rpcrdma::fabric::iwarp {

class tcp_listener final : public listener {
public:
  static constexpr std::size_t max_handshakes = 256;
  /// How long a handshake is safe from newcomers.
  static constexpr std::chrono::milliseconds grace{500};

  /// Gets each peer whose request we could accept.
  using arrival_sink = callback<descriptor, const endpoint&, mpa_frame>;

  tcp_listener(event_loop& loop, const endpoint& local, const listen_options& options,
               arrival_sink on_arrival);

  [[nodiscard]] endpoint local() const override { return socket_.local(); }

private:
  struct handshake {
    handshake(tcp_listener& owner, descriptor accepted, const endpoint& from);

    descriptor socket;
    endpoint peer;
    detail::time_point start;
    mpa_reader reader{mpa_kind::request};
    std::list<handshake>::iterator position;
    detail::watch watch;
  };

  void accept_some();
  bool accept_one();
  bool drop_oldest_handshake();
  void read_request_of(handshake& pending);
  void reject(handshake& pending, std::string_view why);
  void retire(handshake& pending);
  void expire();

  event_loop* loop_;
  std::chrono::milliseconds timeout_;
  arrival_sink on_arrival_;
  sockets::listening_socket socket_;

  std::list<handshake> pending_; ///< Oldest first.
  std::list<handshake> retired_; ///< Kept until their own callbacks have returned.
  detail::task sweep_;
  detail::timer expiry_;
};

} // namespace rpcrdma::fabric::iwarp
