// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "support/raw_socket.hpp"

#include <algorithm>
#include <list>
#include <utility>

namespace rpcrdma::test {

/// Stands between TCP clients and their server, and cuts the records of both up anew.
class record_relay {
public:
  /// Each gives the length of the next fragment, or of the next read or write. None is 0.
  struct cuts {
    std::function<std::size_t()> fragment;
    std::function<std::size_t()> read;
    std::function<std::size_t()> write;
  };

  record_relay(url to, cuts lengths, const url& address = "tcp://127.0.0.1:0")
      : server(std::move(to)), cuts_(std::move(lengths)), door_(address) {}

  [[nodiscard]] const url& address() const noexcept { return door_.address(); }

  /// Reads and writes each socket once. False if nothing happened.
  bool step() {
    bool moved = false;
    while (std::optional<raw_socket> client = door_.accept()) {
      links_.push_back({std::move(*client), raw_socket(server)});
      moved = true;
    }
    for (link& each : links_) {
      moved = forward(each.client, each.server, 1) || moved;
      moved = forward(each.server, each.client, least_first_fragment_to_client) || moved;
    }
    return links_.remove_if([](const link& each) {
      return has_finished(each.client, each.server) || has_finished(each.server, each.client);
    }) != 0 ||
           moved;
  }
  /// Resets every connection, wherever its records are.
  void reset() noexcept { links_.clear(); }

  url server; ///< For the connections that are still to come.
  std::size_t least_first_fragment_to_client = 1;

private:
  struct link {
    raw_socket client;
    raw_socket server;
  };

  static bool has_finished(const raw_socket& from, const raw_socket& to) noexcept {
    return from.has_ended && (to.unsent.empty() || to.has_ended);
  }
  bool forward(raw_socket& from, raw_socket& to, std::size_t least_first_fragment) const {
    const bool received = from.receive(cuts_.read());
    while (const auto record = received ? take_record(from.received) : std::nullopt) {
      std::size_t least = least_first_fragment;
      to.queue(
          as_record(*record, [&] { return std::max(cuts_.fragment(), std::exchange(least, 1)); }));
    }
    return to.send(cuts_.write()) || received;
  }

  cuts cuts_;
  raw_acceptor door_;
  std::list<link> links_;
};

} // namespace rpcrdma::test
