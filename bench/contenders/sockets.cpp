// SPDX-License-Identifier: BSD-3-Clause
#include "contenders/sockets.hpp"

#include "load/host.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <fmt/format.h>

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <deque>

namespace rpcrdma::bench {
namespace {

using boost::asio::ip::tcp;

/// Bulk data that waits in the kernel goes cold in the cache. `iwarp://` has the same limit.
constexpr int most_unsent = 32 * 1024;

tcp::endpoint to_asio(const endpoint& address) {
  return {boost::asio::ip::make_address(address.host()), address.port()};
}

int tune_and_release(tcp::socket& socket, const setup& end) {
  boost::system::error_code ignored; // A connection that has broken already fails its first read.
  std::ignore = socket.set_option(tcp::no_delay(true), ignored);
  std::ignore = socket.native_non_blocking(false, ignored);
  if (end.kind != contender::tirpc)
    setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_NOTSENT_LOWAT, &most_unsent,
               sizeof most_unsent);
  if (constexpr std::string_view reno = "reno"; // As `iwarp://` does.
      socket.remote_endpoint(ignored).address().is_loopback())
    setsockopt(socket.native_handle(), IPPROTO_TCP, TCP_CONGESTION, reno.data(), reno.size());
  if (const auto& tos = end.transport.connection.tos) {
    const int value = *tos;
    setsockopt(socket.native_handle(), IPPROTO_IP, IP_TOS, &value, sizeof value);
    setsockopt(socket.native_handle(), IPPROTO_IPV6, IPV6_TCLASS, &value, sizeof value);
  }
  return socket.release();
}

class socket_service final : public service {
public:
  socket_service(const setup& server, const socket_worker& worker)
      : setup_(server), acceptor_(listen()), port_(acceptor_.local_endpoint().port()),
        inboxes_(server.threads.threads) {
    for (unsigned number = 0; socket_inbox & inbox : inboxes_)
      threads_.push_back(start_worker(server.threads.cpus, number++,
                                      [&inbox, worker](const auto& stop) { worker(inbox, stop); }));
    accept();
    accepting_ = start_worker({}, 0, [this](const std::stop_token&) { io_.run(); });
  }

  ~socket_service() override {
    io_.stop();
    accepting_.join();
    for (std::jthread& each : threads_)
      each.request_stop();
    for (socket_inbox& each : inboxes_)
      each.close();
  }

  [[nodiscard]] std::uint16_t port() const override { return port_; }

private:
  tcp::acceptor listen() {
    const endpoint local = setup_.address.resolve().front();
    try {
      return {io_, to_asio(local)};
    } catch (const boost::system::system_error& failure) {
      const std::string cause = failure.code() == boost::asio::error::address_in_use
                                    ? describe_tcp_port_in_use(local)
                                    : failure.code().message();
      throw std::runtime_error(
          fmt::format("cannot listen on {}: {}", setup_.address.to_string(), cause));
    }
  }

  void accept() {
    acceptor_.async_accept([this](boost::system::error_code failure, tcp::socket socket) {
      if (failure) { // Out of descriptors, most likely.
        pause_.expires_after(std::chrono::milliseconds(100));
        pause_.async_wait([this](boost::system::error_code) { accept(); });
        return;
      }
      std::size_t open = 0;
      for (const socket_inbox& each : inboxes_)
        open += each.open();
      const tcp::endpoint peer = socket.remote_endpoint(failure);
      if (!failure && setup_.admission.admits(endpoint(*peer.data()), open))
        inboxes_[accepted_++ % inboxes_.size()].put(tune_and_release(socket, setup_));
      accept();
    });
  }

  setup setup_;
  boost::asio::io_context io_;
  boost::asio::steady_timer pause_{io_};
  tcp::acceptor acceptor_;
  std::uint16_t port_;
  std::vector<socket_inbox> inboxes_;
  std::size_t accepted_ = 0;
  std::vector<std::jthread> threads_;
  std::jthread accepting_;
};

} // namespace

std::optional<endpoint> source_of(const setup& client) {
  const std::vector<endpoint> sources = source_addresses(client.transport.connection);
  if (sources.empty())
    return std::nullopt;
  // The port is left out, because there may be many connections.
  return endpoint(*tcp::endpoint(to_asio(sources.front()).address(), 0).data());
}

descriptor connect_socket(const setup& client) {
  boost::asio::io_context io;
  boost::system::error_code failure;
  for (const endpoint& address : client.address.resolve()) {
    tcp::socket socket(io, to_asio(address).protocol());
    if (const auto source = source_of(client))
      socket.bind(to_asio(*source));
    failure = boost::asio::error::timed_out;
    socket.async_connect(to_asio(address), [&failure](auto outcome) { failure = outcome; });
    io.restart();
    if (io.run_for(client.transport.connection.connect_timeout) == 0)
      break;
    if (!failure)
      return descriptor(tune_and_release(socket, client));
  }
  throw std::runtime_error(
      fmt::format("cannot connect to {}: {}", client.address.to_string(), failure.message()));
}

ready_set::ready_set() : epoll_(epoll_create1(EPOLL_CLOEXEC)) {
  if (!epoll_)
    throw_errno("epoll_create1");
}

void ready_set::control(int what, int fd, std::uint32_t events, epoll_data_t tag) {
  epoll_event event{events, tag};
  if (epoll_ctl(epoll_.get(), what, fd, &event) != 0)
    throw_errno("epoll_ctl");
}

std::span<const epoll_event> ready_set::wait(std::chrono::nanoseconds limit) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(limit);
  const timespec timeout{whole.count(), (limit - whole).count()};
  // glibc has a wrapper only from 2.35, and RHEL 9 has 2.34.
  const auto count = static_cast<int>(
      syscall(SYS_epoll_pwait2, epoll_.get(), events_.data(), events_.size(),
              limit == requester::no_limit ? nullptr : &timeout, nullptr, std::size_t{0}));
  if (count < 0 && errno != EINTR)
    throw_errno("epoll_pwait2");
  return std::span(events_).first(static_cast<std::size_t>(std::max(count, 0)));
}

socket_inbox::socket_inbox() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0)
    throw_errno("pipe2");
  out_ = descriptor(ends[0]);
  in_ = descriptor(ends[1]);
}

int socket_inbox::take() {
  int number = -1;
  return ::read(out_.get(), &number, sizeof number) > 0 ? number : -1;
}

void socket_inbox::put(int socket) {
  ++open_;
  if (::write(in_.get(), &socket, sizeof socket) < 0) {
    ::close(socket);
    note_closed();
  }
}

std::unique_ptr<service> serve_sockets(const setup& server, const socket_worker& worker) {
  return std::make_unique<socket_service>(server, worker);
}

} // namespace rpcrdma::bench
