// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/mount_service.hpp"

#include "common/console.hpp"
#include "nfs3/server/mount_program.hpp"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/write.hpp>

#include <algorithm>
#include <deque>
#include <set>
#include <thread>

namespace nfs3 {

namespace asio = boost::asio;
using asio::ip::tcp;

class mount_service::listener {
public:
  listener(export_tree& tree, const export_rules& rules, const std::string& path,
           const std::set<asio::ip::address>& hosts, std::uint16_t port)
      : rules_(rules), program_(tree, path) {
    const bool has_v4 = std::ranges::any_of(hosts, &asio::ip::address::is_v4);
    for (const asio::ip::address& host : hosts) {
      const asio::ip::address wildcard =
          tcp::endpoint(tcp::endpoint(host, 0).protocol(), 0).address();
      if (host == wildcard || !hosts.contains(wildcard))
        listen({host, port}, has_v4);
    }
    thread_ = std::jthread([this] { loop_.run(); });
  }
  listener(const listener&) = delete;
  listener& operator=(const listener&) = delete;
  ~listener() { loop_.stop(); }

  [[nodiscard]] const std::vector<rpcrdma::endpoint>& addresses() const noexcept { return bound_; }

private:
  static constexpr std::uint32_t last_fragment = 1U << 31U;
  static constexpr std::size_t max_record = 4096;
  /// One more connection closes the oldest, so clients that stall cannot shut others out.
  static constexpr std::size_t max_connections = 256;

  void listen(const tcp::endpoint& address, bool v6_only) {
    try {
      tcp::acceptor acceptor(loop_, address.protocol());
      acceptor.set_option(tcp::acceptor::reuse_address(true));
      if (address.address().is_v6())
        acceptor.set_option(asio::ip::v6_only(v6_only));
      acceptor.bind(address);
      acceptor.listen();
      bound_.emplace_back(*acceptor.local_endpoint().data());
      asio::co_spawn(loop_, accept_all(std::move(acceptor)), asio::detached);
    } catch (const boost::system::system_error& failed) {
      const std::string port = std::to_string(address.port());
      const std::string cause =
          failed.code() == asio::error::address_in_use
              ? "port " + port + " in use: find its holder with \"sudo ss -tanp sport = " + port +
                    "\" and stop it"
              : failed.code().message();
      throw std::runtime_error("cannot serve MOUNT on tcp://" +
                               rpcrdma::endpoint(*address.data()).to_string() + ": " + cause +
                               " (--mount-port names another port)");
    }
  }

  asio::awaitable<void> accept_all(tcp::acceptor acceptor) {
    asio::steady_timer pause(loop_);
    for (;;) {
      auto socket = std::make_shared<tcp::socket>(loop_);
      tcp::endpoint remote;
      boost::system::error_code failed;
      co_await acceptor.async_accept(*socket, remote,
                                     asio::redirect_error(asio::use_awaitable, failed));
      if (failed) { // Out of descriptors, most likely.
        pause.expires_after(std::chrono::milliseconds(100));
        co_await pause.async_wait(asio::use_awaitable);
        continue;
      }
      const rpcrdma::endpoint address(*remote.data());
      if (!rules_.allowed.admits(address)) {
        rpcrdma::cli::say_refused(address, "not in --allow");
        continue;
      }
      make_room();
      sockets_.emplace_back(socket);
      asio::co_spawn(loop_, converse(std::move(socket), address), asio::detached);
    }
  }

  void make_room() {
    std::erase_if(sockets_, [](const auto& each) { return each.expired(); });
    if (sockets_.size() == max_connections) {
      sockets_.front().lock()->close();
      sockets_.pop_front();
    }
  }

  /// Record marking is in RFC 5531, section 11. An error on the socket ends this by an exception.
  asio::awaitable<void> converse(std::shared_ptr<tcp::socket> socket, rpcrdma::endpoint address) {
    peer from(rules_, rpcrdma::scheme::tcp, address,
              rpcrdma::endpoint(*socket->local_endpoint().data()));
    std::vector<std::byte> record;
    for (;;) {
      std::array<std::byte, 4> word{};
      co_await asio::async_read(*socket, asio::buffer(word), asio::use_awaitable);
      const std::uint32_t mark = rpcrdma::wire::load32(word.data());
      const std::size_t before = record.size();
      if ((mark & ~last_fragment) > max_record - before)
        co_return;
      record.resize(before + (mark & ~last_fragment));
      co_await asio::async_read(*socket, asio::buffer(record) + before, asio::use_awaitable);
      if ((mark & last_fragment) == 0)
        continue;

      const rpcrdma::message reply = program_.answer(record, from);
      if (reply.size() == 0)
        co_return;
      record.resize(word.size() + reply.size());
      rpcrdma::wire::store32(record.data(),
                             last_fragment | static_cast<std::uint32_t>(reply.size()));
      reply.copy_to(0, std::span(record).subspan(word.size()));
      co_await asio::async_write(*socket, asio::buffer(record), asio::use_awaitable);
      record.clear();
    }
  }

  const export_rules& rules_;
  mount_program program_;
  asio::io_context loop_;
  std::vector<rpcrdma::endpoint> bound_;
  std::deque<std::weak_ptr<tcp::socket>> sockets_;
  std::jthread thread_;
};

mount_service::mount_service(export_tree& tree, const export_rules& rules, const std::string& path,
                             const std::vector<rpcrdma::endpoint>& hosts, std::uint16_t port) {
  std::set<asio::ip::address> distinct;
  for (const rpcrdma::endpoint& host : hosts) {
    tcp::endpoint same;
    std::memcpy(same.data(), host.data(), host.size());
    distinct.insert(same.address());
  }
  listener_ = std::make_unique<listener>(tree, rules, path, distinct, port);
}

mount_service::~mount_service() = default;

const std::vector<rpcrdma::endpoint>& mount_service::addresses() const noexcept {
  return listener_->addresses();
}

} // namespace nfs3
