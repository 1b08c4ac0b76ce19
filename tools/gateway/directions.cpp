// SPDX-License-Identifier: BSD-3-Clause
// The two kinds of relay differ in how they reach the server, and in what sends a call by RDMA.

#include "gateway/proxy_header.hpp"
#include "gateway/relay.hpp"

namespace rpcrdma::gateway {
namespace {

class rdma_client_relay final : public relay {
public:
  rdma_client_relay(worker& thread, const connection& client)
      : relay(thread, client.info().peer), rdma_(client),
        dialer_(std::make_shared<tcp_dialer>(thread.io, config(), client.info().peer)) {}

private:
  void connect() override {
    dialer_->start([this](tcp::socket socket, const std::string& failure) {
      if (!failure.empty()) {
        on_unreachable(failure);
        return;
      }
      // An NFSv4 client would wait for ever on a healthy connection to us.
      limit_stalls(socket, config().stall_timeout);
      const posix::silence_limit silence(
          std::min(config().stall_timeout, config().transport.connection.peer_timeout));
      const connection_info& info = rdma_.info();
      on_connected(info.to_string());
      std::vector<std::byte> header;
      if (socket_error ignored; config().proxy_protocol)
        header = proxy_header(info.peer, socket.local_endpoint(ignored).port(), info.local);
      stream().open(std::move(socket), std::move(header), std::nullopt, silence);
    });
  }

  void call_by_rdma(message call, reply_handler on_reply) override {
    try {
      rdma_.call(std::move(call), {}, std::move(on_reply));
    } catch (const exception& closed) {
      on_rdma_closed({errc::connection_lost, closed.what()});
    }
  }

  void disconnect() override {
    dialer_->cancel();
    std::exchange(rdma_, {}).close(); // The connection holds this relay as its user data.
  }

  connection rdma_;
  std::shared_ptr<tcp_dialer> dialer_;
};

class tcp_client_relay final : public relay {
public:
  tcp_client_relay(worker& thread, tcp::socket client, const endpoint& peer)
      : relay(thread, peer), waiting_(std::move(client)) {}

private:
  /// Nothing is read from the client until the server has accepted.
  void connect() override {
    client_options options{.transport = config().transport.connection, .reconnect_attempts = 0};
    options.on_callback = [this](request callback) { on_request(std::move(callback)); };
    options.on_connect = [this](const connection& opened) {
      on_connected(opened.info().to_string());
      stream().open(std::move(waiting_), {}, config().stall_timeout,
                    posix::silence_limit(config().transport.connection.peer_timeout));
    };
    options.on_close = [this](const connection& closed, const error& cause) {
      if (closed == connection())
        try_next_server(cause);
      else
        on_rdma_closed(cause);
    };

    url server = config().to;
    server.host = config().servers[server_].host(); // A name could block the thread.
    try {
      rdma_ = std::make_unique<client>(home().rdma, server, std::move(options));
    } catch (const exception& failure) {
      try_next_server(failure.cause());
    }
  }

  void try_next_server(const error& cause) {
    if (++server_ < config().servers.size())
      connect();
    else
      on_unreachable(cause.detail());
  }

  void call_by_rdma(message call, reply_handler on_reply) override {
    // How long a call may take is for its sender to say.
    rdma_->call(std::move(call), {.timeout = std::chrono::nanoseconds::max()}, std::move(on_reply));
  }

  void disconnect() override {
    waiting_ = tcp::socket(home().io);
    rdma_.reset();
  }

  tcp::socket waiting_;
  std::unique_ptr<client> rdma_;
  std::size_t server_ = 0;
};

} // namespace

std::shared_ptr<relay> relay_rdma_client(worker& home, const connection& client) {
  return std::make_shared<rdma_client_relay>(home, client);
}

std::shared_ptr<relay> relay_tcp_client(worker& home, tcp::socket client, const endpoint& peer) {
  return std::make_shared<tcp_client_relay>(home, std::move(client), peer);
}

} // namespace rpcrdma::gateway
