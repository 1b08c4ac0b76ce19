// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A plain TCP socket through which a test speaks to the iWARP fabric.

#include "contract.hpp"
#include "iwarp_bytes.hpp"

#include "fabric/iwarp/handshake.hpp"
#include "sockets/socket.hpp"
#include "support/silent_host.hpp"

#include <sys/socket.h>

namespace rpcrdma::test {

namespace iwarp = fabric::iwarp;

inline endpoint loopback(std::uint16_t port, const std::string& host = "127.0.0.1") {
  return url(fmt::format("iwarp://{}:{}", host, port)).resolve().front();
}

class plain_socket {
public:
  /// Connects to our listener.
  plain_socket(testbed& bed, std::uint16_t port, const std::optional<endpoint>& source = {})
      : bed_(&bed), socket_(sockets::start_connecting(scheme::iwarp, loopback(port), source, {})) {}
  /// Has our `client` connect to it, and expects these flags in the MPA Request.
  plain_socket(testbed& bed, raw_peer& client, const std::optional<endpoint>& source = {},
               const std::string& flags = "10",
               std::chrono::milliseconds peer_timeout = std::chrono::milliseconds::max())
      : bed_(&bed) {
    const posix::descriptor door = sockets::listen_on(scheme::iwarp, loopback(0), {});
    start_connect(bed, client, sockets::local_address(door).port(),
                  {.source = source, .peer_timeout = peer_timeout});
    REQUIRE(bed.run_until([&] {
      socket_ = posix::descriptor(::accept4(door.get(), nullptr, nullptr, SOCK_NONBLOCK));
      return static_cast<bool>(socket_);
    }));
    sockets::tune(socket_, loopback(0), {});
    expect(mpa_request(flags + " 02 0004 8080 c080"));
  }

  void say(std::span<const std::byte> data) {
    REQUIRE(bed_->run_until([&] {
      const ssize_t count = ::send(socket_.get(), data.data(), data.size(), MSG_NOSIGNAL);
      data = data.subspan(static_cast<std::size_t>(std::max<ssize_t>(count, 0)));
      return data.empty();
    }));
  }

  /// The next bytes, or fewer if the connection ends.
  byte_string hear(std::size_t size) {
    REQUIRE(bed_->run_until([&] { return has_ended() || heard_.size() >= size; }));
    const auto end = heard_.begin() + static_cast<std::ptrdiff_t>(std::min(size, heard_.size()));
    byte_string next(heard_.begin(), end);
    heard_.erase(heard_.begin(), end);
    return next;
  }
  void expect(const byte_string& wanted) { REQUIRE(to_hex(hear(wanted.size())) == to_hex(wanted)); }
  void expect_end() { REQUIRE(to_hex(hear(1)) == ""); }
  void expect_silence() {
    bed_->run_for(std::chrono::milliseconds(20));
    REQUIRE((!has_ended() && heard_.empty()));
  }

  void lose_power() { fall_silent(socket_.get()); }

  bool has_ended() {
    static std::array<std::byte, 1U << 16U> piece;
    ssize_t count = 0;
    while ((count = ::recv(socket_.get(), piece.data(), piece.size(), 0)) > 0)
      heard_.insert(heard_.end(), piece.begin(), piece.begin() + count);
    return count == 0 || !sockets::is_transient(errno);
  }

private:
  testbed* bed_;
  posix::descriptor socket_;
  byte_string heard_;
};

inline byte_string unchecked(const std::string& ulpdu, const byte_string& payload = {}) {
  return framed(ulpdu, payload, false);
}

/// Our responder, and a peer that has connected as Linux's NFS client does.
struct accepted_socket {
  explicit accepted_socket(const std::string& request = "10 02 0004 0080 0000",
                           const fabric::queue_pair_options& options = {}) {
    peer.say(mpa_request(request));
    door.accept(ours, options);
    reply = peer.hear(24);
  }

  testbed bed{{}};
  raw_listener door{bed};
  raw_peer ours;
  plain_socket peer{bed, door.port()};
  byte_string reply;
};

} // namespace rpcrdma::test
