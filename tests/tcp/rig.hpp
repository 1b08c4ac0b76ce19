// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The transport's rigs on `tcp://`, and two more whose peer is a plain socket.

#include "support/mentions.hpp"
#include "support/raw_socket.hpp"
#include "transport/rig.hpp"

namespace rpcrdma::test {

inline fabric_case on_tcp(bool spins = false) {
  return {
      .name = "tcp", .client_scheme = scheme::tcp, .server_scheme = scheme::tcp, .spins = spins};
}

inline byte_string echo_call(std::uint32_t xid, const byte_string& arguments) {
  return join(from_words(call_words(xid)), arguments);
}
inline byte_string echo_reply(std::uint32_t xid, const byte_string& results) {
  return join(from_words(reply_words(xid)), results);
}

/// What a test does with a plain socket, while the engines run.
struct socket_script {
  explicit socket_script(testbed& driven) : hosts(&driven) {}

  void until(const std::function<bool()>& done) const { REQUIRE(hosts->run_until(done)); }
  /// Once this returns, our side has had the chance to read the bytes by themselves.
  void say(std::span<const std::byte> bytes) {
    peer->queue(bytes);
    until([&] {
      peer->send();
      return peer->unsent.empty();
    });
    hosts->client.engine.poll();
    hosts->server.engine.poll();
  }
  /// Keeps sending what is queued, too.
  byte_string hear_record() {
    std::optional<byte_string> record;
    until([&] {
      while (peer->send() || peer->receive()) {
      }
      record = take_record(peer->received);
      return record || peer->has_ended;
    });
    REQUIRE(record);
    return *record;
  }
  void hear_end() {
    until([&] { return !peer->receive() && peer->has_ended; });
  }
  /// Sends what is queued, until our side takes no more.
  void push() {
    for (int idle = 0; idle < 5; ++idle) {
      while (peer->send())
        idle = 0;
      hosts->run_for(std::chrono::milliseconds(2));
    }
  }

  testbed* hosts;
  std::optional<raw_socket> peer;
};

/// Our server, and a plain socket as its client.
struct socket_client : server_rig, socket_script {
  explicit socket_client(server_options options = {}, const context_options& memory = {})
      : server_rig(on_tcp(), std::move(options), memory), socket_script(bed) {
    peer.emplace(bed.client_url(port));
    wait([&] { return accepted.is_open(); });
  }
};

/// Our client, and a plain socket as its server.
struct socket_server : caller, socket_script {
  explicit socket_server(client_options options = {}, const context_options& memory = {})
      : socket_script(bed), bed(on_tcp(), 1, memory) {
    ours.emplace(bed.client.engine, door.address(), std::move(options));
    accept();
  }
  socket_server(const socket_server&) = delete;
  socket_server& operator=(const socket_server&) = delete;
  ~socket_server() { ours.reset(); }

  void accept() {
    until([&] { return (peer = door.accept()).has_value(); });
    until([&] { return ours->connection().is_open(); });
  }
  call_record& start_as(std::uint32_t xid, const byte_string& arguments,
                        const call_options& options = {}) {
    return start(message_of(echo_call(xid, arguments)), options);
  }
  call_record& finish(call_record& record) const {
    until([&] { return record.done(); });
    return record;
  }

  testbed bed;
  raw_acceptor door;
};

} // namespace rpcrdma::test
