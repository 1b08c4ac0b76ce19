// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The gateway as a process on loopback, between a scripted TCP peer and the library on iwarp://.
// One thread drives both peers, in `until`.

#include "support/process.hpp"
#include "support/silent_host.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <cstdint>
#include <deque>
#include <functional>
#include <initializer_list>
#include <list>
#include <optional>
#include <string>

namespace rpcrdma::test {

// RPC messages, written out from RFC 5531 and RFC 1813.
std::string words(std::initializer_list<std::size_t> values);
std::string noise(std::size_t size);
std::string nfs_call(std::uint32_t xid, std::uint32_t version, std::uint32_t procedure);
std::string null_call(std::uint32_t xid);
std::string callback_call(std::uint32_t xid);
std::string write_call(std::uint32_t xid, std::size_t size);
std::string read_call(std::uint32_t xid, std::size_t size);
std::string accepted_reply(std::uint32_t xid, std::uint32_t status = 0);
std::string read_reply(std::uint32_t xid, std::size_t size);

std::uint32_t word_at(const std::string& bytes, std::size_t offset);
/// With record marks, in fragments of at most this size.
std::string framed(const std::string& record, std::size_t fragment = 0x7fff'ffff);
std::string bytes_of(const message& source);
message message_of(const std::string& bytes);
std::size_t occurrences(const std::string& text, const std::string& part);

/// One end of a TCP connection.
class tcp_peer {
public:
  explicit tcp_peer(int socket) : socket_(socket) {}
  tcp_peer(const tcp_peer&) = delete;
  tcp_peer& operator=(const tcp_peer&) = delete;
  ~tcp_peer() { close(); }

  void send(const std::string& record) { unsent += framed(record); }
  /// Moves what bytes it can. Returns true if any moved.
  bool pump();
  void close();
  void lose_power() const { fall_silent(socket_); }
  [[nodiscard]] endpoint remote() const;

  std::string unsent;
  std::string unparsed;
  std::deque<std::string> records;
  bool reads = true;
  bool parses = true;
  bool hung_up = false;

private:
  int socket_;
  std::size_t sent_ = 0;
};

class rig {
public:
  rig(const rig&) = delete;
  rig& operator=(const rig&) = delete;

  /// Drives the peers until the condition holds. Throws after 20 seconds.
  void until(const std::function<bool()>& condition);
  /// Drives them until nothing has happened for a tenth of a second.
  void until_quiet();
  std::string next_record(tcp_peer& peer);
  /// Connects to a URL's port on loopback. Only root can do so from a reserved port.
  tcp_peer& dial(const url& address, bool from_reserved_port = false);
  /// Sends SIGTERM, and drives the peers until the gateway has ended.
  outcome stop();
  void terminate();

  context pool;
  engine driver{pool};
  std::list<tcp_peer> peers;
  std::optional<server_process> gateway;

protected:
  rig() = default;
  ~rig() = default;
  void launch(const std::string& listen, const std::string& to, const command& options);
  bool step();

private:
  bool terminated_ = false;
};

/// How a call made by the library ended.
struct result {
  bool done = false;
  error failure;
  std::string bytes;
};

/// RDMA clients, the gateway, and a TCP server.
class rdma_to_tcp : public rig {
public:
  explicit rdma_to_tcp(const command& options = {}, const std::string& host = "127.0.0.1");
  ~rdma_to_tcp();

  struct rdma_client {
    std::deque<result> results;
    std::deque<request> callbacks;
    bool closed = false;
    std::optional<client> caller;

    const result& call(const std::string& bytes, const call_options& options = {});
  };
  rdma_client& connect(const std::string& source = {});
  /// Waits for the gateway's next connection.
  tcp_peer& accept();
  void stop_server();

private:
  int listener_;
  std::list<rdma_client> clients_;
};

/// TCP clients, the gateway, and an RDMA server.
class tcp_to_rdma : public rig {
public:
  explicit tcp_to_rdma(command options = {}, std::uint32_t credits = 64, bool insecure = true);

  tcp_peer& connect() { return dial(gateway->url()); }
  request next_request();
  const result& call_back(const connection& to, const std::string& bytes);

  std::size_t closed = 0;
  std::deque<result> results;
  std::deque<request> requests;
  std::optional<server> responder;
};

} // namespace rpcrdma::test
