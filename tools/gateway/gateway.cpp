// SPDX-License-Identifier: BSD-3-Clause
// The process: its threads, its listeners and its signals. relay.hpp has the data path.

#include "common/console.hpp"
#include "common/engine_group.hpp"
#include "common/metrics.hpp"
#include "gateway/relay.hpp"

#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <fmt/format.h>

#include <netinet/in.h>

#include <algorithm>
#include <csignal>
#include <deque>
#include <exception>
#include <thread>

namespace rpcrdma::gateway {
namespace {

constexpr std::array<counter, static_cast<std::size_t>(tally::end)> tally_names{{
    {"gateway_refused", "Clients turned away for their address, port or number", 0, false},
    {"gateway_unreachable", "Clients disconnected because the server was not reached", 0, false},
    {"gateway_calls", "Calls passed to the server", 0, false},
    {"gateway_callbacks", "Callbacks passed to a client", 0, false},
    {"gateway_duplicates", "Calls dropped because their XID was in flight", 0, false},
    {"gateway_failures", "Calls that were malformed or could not be relayed", 0, false},
}};

/// The library's hooks run on their connection's engine, and find its worker here.
thread_local worker* this_worker = nullptr;

relay* relay_of(const connection& client) { return static_cast<relay*>(client.user_data().get()); }

/// The first worker runs on the main thread, and also listens.
class service {
public:
  explicit service(const settings& config);
  void run();
  [[nodiscard]] std::vector<counter> counters() const;

private:
  static std::deque<worker> make_workers(shared_state& shared);
  void listen_by_rdma();
  void listen_by_tcp();
  bool admits(const endpoint& peer);

  void drive(std::size_t index);
  void drain();
  void await_last_relay(std::chrono::steady_clock::time_point deadline);
  void stop();

  const settings& config_;
  shared_state shared_;
  std::deque<worker> workers_;
  worker& first_;
  std::size_t turn_ = 0;

  asio::signal_set signals_;
  asio::steady_timer drain_timer_;
  std::optional<server> rdma_listener_;
  std::optional<cli::tcp_listener> tcp_listener_;
  std::optional<cli::metrics_server> metrics_;
};

service::service(const settings& config)
    : config_(config), shared_(config), workers_(make_workers(shared_)), first_(workers_.front()),
      signals_(first_.io, SIGINT, SIGTERM), drain_timer_(first_.io) {
  if (config.listen.scheme == scheme::tcp)
    listen_by_tcp();
  else
    listen_by_rdma();
  if (config.metrics)
    metrics_.emplace(first_.io, *config.metrics, [this] {
      std::vector<counter> all = counters();
      all.push_back(cli::dropped_lines());
      return all;
    });
  signals_.async_wait([this](const socket_error&, int) { drain(); });

  cli::announce(tcp_listener_ ? tcp_listener_->address() : rdma_listener_->address());
  if (metrics_)
    cli::print_line(metrics_->announcement());
}

std::deque<worker> service::make_workers(shared_state& shared) {
  std::deque<worker> workers;
  while (workers.size() < shared.config.threads.threads)
    workers.emplace_back(shared);
  return workers;
}

void service::listen_by_rdma() {
  check_source(first_.io, config_);
  server_options options{.transport = config_.transport.connection,
                         .max_connections = config_.admission.max_connections,
                         .stall_timeout = config_.stall_timeout};
  options.on_accept = [this](const endpoint& peer) {
    return admits(peer) ? &workers_[turn_++ % workers_.size()].rdma : nullptr;
  };
  options.on_connect = [this](const connection& client) {
    const auto link = relay_rdma_client(*this_worker, client);
    client.set_user_data(link);
    ++shared_.connections;
    link->start();
  };
  options.on_close = [](const connection& client, const error& cause) {
    relay_of(client)->on_rdma_closed(cause);
    client.set_user_data(nullptr);
  };
  rdma_listener_.emplace(
      first_.rdma, config_.listen,
      [](request call) {
        relay* const link = relay_of(call.connection());
        link->on_request(std::move(call));
      },
      std::move(options));
}

void service::listen_by_tcp() {
  const auto place = [this]() -> asio::io_context& {
    return workers_[++turn_ % workers_.size()].io;
  };
  tcp_listener_.emplace(first_.io, config_.listen, place, [this](tcp::socket client) {
    socket_error gone;
    const endpoint peer = from_asio(client.remote_endpoint(gone));
    if (gone || !admits(peer))
      return;
    ++shared_.connections;
    worker& home = workers_[turn_ % workers_.size()];
    asio::post(home.io, [&home, peer, socket = std::move(client)]() mutable {
      relay_tcp_client(home, std::move(socket), peer)->start();
    });
  });
}

bool service::admits(const endpoint& peer) {
  // An RDMA server cannot ask for a reserved port, and takes every peer as privileged. So the
  // gateway makes the test that the server would have made of a TCP client.
  if (tcp_listener_ && !config_.insecure && peer.port() >= IPPORT_RESERVED)
    cli::say_refused(peer, "its source port is not below 1024 (see --insecure)");
  else if (config_.admission.admits(peer, shared_.connections))
    return true;
  first_.count(tally::refused);
  return false;
}

std::vector<counter> service::counters() const {
  std::vector<counter> all = shared_.pool.counters();
  all.push_back({"gateway_connections", "Clients connected now", shared_.connections, true});
  for (std::size_t index = 0; index < tally_names.size(); ++index) {
    counter& total = all.emplace_back(tally_names.at(index));
    for (const worker& each : workers_)
      total.value += each.tallies.at(index).load(std::memory_order_relaxed);
  }
  return all;
}

void service::run() {
  std::vector<std::exception_ptr> failures(workers_.size());
  const auto work = [&](std::size_t index) {
    try {
      drive(index);
    } catch (...) {
      failures[index] = std::current_exception();
    }
    stop();
    for (const auto& link : workers_[index].relays)
      link->close();
  };
  {
    std::vector<std::jthread> threads;
    for (std::size_t index = 1; index < workers_.size(); ++index)
      threads.emplace_back([&, index](const std::stop_token& token) {
        const std::stop_callback on_join(token, [this] { stop(); });
        work(index);
      });
    work(0);
  }
  shared_.budget.abandon();
  for (const std::exception_ptr& failure : failures)
    if (failure)
      std::rethrow_exception(failure);
}

void service::drive(std::size_t index) {
  cli::pin_thread(config_.threads.cpus, index);
  this_worker = &workers_[index];
  asio::io_context& io = this_worker->io;
  if (!config_.threads.poll)
    io.run();
  while (!io.stopped()) {
    io.poll();
    this_worker->rdma.poll();
  }
}

void service::drain() {
  tcp_listener_.reset();
  if (rdma_listener_)
    rdma_listener_->stop_listening();
  for (worker& each : workers_)
    asio::post(each.io, [&each] {
      each.draining = true;
      for (const auto& link : each.relays)
        link->drain();
    });
  signals_.async_wait([this](const socket_error&, int) { stop(); });
  await_last_relay(std::chrono::steady_clock::now() + config_.drain_timeout);
}

void service::await_last_relay(std::chrono::steady_clock::time_point deadline) {
  drain_timer_.expires_after(std::chrono::milliseconds(10));
  drain_timer_.async_wait([this, deadline](const socket_error&) {
    const std::size_t left = shared_.connections;
    if (left != 0 && drain_timer_.expiry() < deadline) {
      await_last_relay(deadline);
      return;
    }
    if (left != 0)
      cli::say(fmt::format("--drain-timeout has passed: closing {} busy connection(s)", left));
    stop();
  });
}

void service::stop() {
  for (worker& each : workers_)
    each.io.stop();
}

} // namespace

void serve(const settings& config) {
  cli::raise_descriptor_limit();
  service gateway(config);
  gateway.run();
  if (config.stats)
    cli::print_counters(gateway.counters());
}

} // namespace rpcrdma::gateway
