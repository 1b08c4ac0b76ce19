// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Plain sockets on loopback, and record marking as RFC 5531, section 11, lays it out: for tests
// that play a peer of `tcp://`. Nothing here blocks, or needs Catch2.

#include "sockets/socket.hpp"
#include "support/words.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <functional>
#include <optional>

namespace rpcrdma::test {

inline constexpr std::uint32_t last_fragment = 0x8000'0000;

/// One record, in fragments of the lengths that `next_length` gives.
inline byte_string as_record(std::span<const std::byte> content,
                             const std::function<std::size_t()>& next_length) {
  byte_string stream;
  do {
    const auto fragment = content.first(std::min(content.size(), next_length()));
    content = content.subspan(fragment.size());
    const auto mark = std::uint32_t(fragment.size()) | (content.empty() ? last_fragment : 0);
    stream = join(std::move(stream), from_words({mark}), fragment);
  } while (!content.empty());
  return stream;
}
inline byte_string as_record(std::span<const std::byte> content, std::size_t fragment = SIZE_MAX) {
  return as_record(content, [fragment] { return fragment; });
}

/// Takes the first record off a stream, if all of it is there.
inline std::optional<byte_string> take_record(byte_string& stream) {
  std::vector<std::span<const std::byte>> fragments;
  for (std::span<const std::byte> rest = stream; rest.size() >= 4;) {
    const std::uint32_t mark = to_words(rest.first(4)).front();
    if (rest.size() - 4 < (mark & ~last_fragment))
      break;
    rest = rest.subspan(4 + fragments.emplace_back(rest.subspan(4, mark & ~last_fragment)).size());
    if ((mark & last_fragment) == 0)
      continue;
    byte_string record;
    for (const auto each : fragments)
      record = join(std::move(record), each);
    stream.erase(stream.begin(), stream.end() - std::ssize(rest));
    return record;
  }
  return std::nullopt;
}

/// A connected socket, with what waits to be sent and what has been received.
class raw_socket {
public:
  explicit raw_socket(posix::descriptor connected) : socket_(std::move(connected)) {
    sockets::reset_on_close(socket_); // Thousands of runs must not use up the ports.
  }
  explicit raw_socket(const url& server)
      : raw_socket(sockets::start_connecting(scheme::tcp, server.resolve().front(), {}, {})) {}

  [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }
  void queue(std::span<const std::byte> bytes) { unsent = join(std::move(unsent), bytes); }

  // Each moves up to `most` bytes, and returns whether it has moved any.

  bool send(std::size_t most = SIZE_MAX) {
    if (unsent.empty() || has_ended)
      return false;
    const ssize_t count =
        ::send(socket_.get(), unsent.data(), std::min(most, unsent.size()), MSG_NOSIGNAL);
    unsent.erase(unsent.begin(), unsent.begin() + std::max<ssize_t>(count, 0));
    return count > 0;
  }
  bool receive(std::size_t most = SIZE_MAX) {
    static thread_local std::array<std::byte, 1U << 17U> piece;
    const ssize_t count = ::recv(socket_.get(), piece.data(), std::min(most, piece.size()), 0);
    has_ended = has_ended || count == 0 || (count < 0 && !sockets::is_transient(errno));
    received.insert(received.end(), piece.begin(), piece.begin() + std::max<ssize_t>(count, 0));
    return count > 0;
  }

  byte_string unsent;
  byte_string received;
  bool has_ended = false;

private:
  posix::descriptor socket_;
};

class raw_acceptor {
public:
  explicit raw_acceptor(const url& address = "tcp://127.0.0.1:0")
      : address_(address), socket_(sockets::listen_on(scheme::tcp, address.resolve().front(), {})) {
    address_.port = sockets::local_address(socket_).port();
  }

  [[nodiscard]] const url& address() const noexcept { return address_; }
  [[nodiscard]] int descriptor() const noexcept { return socket_.get(); }
  std::optional<raw_socket> accept() {
    sockaddr_storage from{};
    socklen_t size = sizeof from;
    posix::descriptor accepted(::accept4(socket_.get(), reinterpret_cast<sockaddr*>(&from), &size,
                                         SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (!accepted)
      return std::nullopt;
    last_peer = endpoint(reinterpret_cast<sockaddr&>(from));
    sockets::tune(accepted, last_peer, {});
    return raw_socket(std::move(accepted));
  }

  endpoint last_peer;

private:
  url address_;
  posix::descriptor socket_;
};

} // namespace rpcrdma::test
