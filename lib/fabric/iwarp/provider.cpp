// SPDX-License-Identifier: BSD-3-Clause
// iWARP in software, on TCP sockets: MPA, DDP and RDMAP.

#include "fabric/fabric.hpp"
#include "fabric/iwarp/stream.hpp"
#include "fabric/iwarp/tcp_listener.hpp"
#include "sockets/socket_poller.hpp"

namespace rpcrdma::fabric::iwarp {
namespace {

std::unique_ptr<stream> make_stream(event_loop& loop, const endpoint& peer,
                                    const queue_pair_options& options, queue_pair_events& events) {
  return std::make_unique<stream>(loop.services().use<sockets::socket_poller>(loop), peer, options,
                                  events);
}

/// A socket whose MPA Request has been read. It belongs to no engine.
class tcp_request final : public connect_request {
public:
  tcp_request(descriptor socket, const endpoint& peer, mpa_frame request) noexcept
      : socket_(std::move(socket)), peer_(peer), request_(std::move(request)) {}
  ~tcp_request() override {
    if (socket_)
      send_rejection(socket_, request_);
  }

  [[nodiscard]] endpoint peer() const override { return peer_; }

  std::unique_ptr<queue_pair> accept(event_loop& loop, const queue_pair_options& options,
                                     queue_pair_events& events) override {
    auto accepted = make_stream(loop, peer_, options, events);
    accepted->accept(std::move(socket_), std::move(request_), options);
    return accepted;
  }

  void reject(std::span<const std::byte> private_data) override {
    send_rejection(std::exchange(socket_, {}), request_, private_data);
  }

private:
  descriptor socket_;
  endpoint peer_;
  mpa_frame request_;
};

class tcp_provider final : public provider {
public:
  explicit tcp_provider(event_loop& loop) noexcept : loop_(&loop) {}

  std::unique_ptr<listener> listen(const endpoint& local, const listen_options& options,
                                   request_sink on_request) override {
    return std::make_unique<tcp_listener>(
        *loop_, local, options,
        [sink = std::move(on_request)](descriptor socket, const endpoint& peer,
                                       mpa_frame request) mutable {
          sink(std::make_unique<tcp_request>(std::move(socket), peer, std::move(request)));
        });
  }

  std::unique_ptr<queue_pair> connect(const endpoint& peer, const queue_pair_options& options,
                                      queue_pair_events& events) override {
    auto connecting = make_stream(*loop_, peer, options, events);
    connecting->connect(options);
    return connecting;
  }

private:
  event_loop* loop_;
};

} // namespace
} // namespace rpcrdma::fabric::iwarp

namespace rpcrdma::fabric {

provider& iwarp_provider(event_loop& loop) {
  return loop.services().use<iwarp::tcp_provider>(loop);
}

} // namespace rpcrdma::fabric
