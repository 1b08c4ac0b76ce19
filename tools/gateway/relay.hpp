// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A relay is one client's pair of connections: one RDMA, one TCP.
//
// Whichever of them leads to the client, calls cross both ways, since callbacks go against the
// stream (RFC 8167). So a relay has two halves, each with its own XIDs:
//
//   requests   arrive by RDMA, and are written to TCP. The library has reserved memory for their
//              replies, so reading a reply never waits. Credits bound their number.
//   calls      arrive by TCP, and are sent by RDMA. Nothing bounds a TCP peer, so each is admitted
//              before its bytes are read, and counts until its reply has been written.
//
// Messages pass unchanged, and nothing is ever sent twice. Everything runs on the worker's thread.

#include "gateway/record_stream.hpp"
#include "gateway/worker.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>

namespace rpcrdma::gateway {

class relay : public record_stream::owner, public std::enable_shared_from_this<relay> {
public:
  relay(const relay&) = delete;
  relay& operator=(const relay&) = delete;
  virtual ~relay() = default;

  /// Joins the worker, which keeps the relay until it has closed, and connects to the server.
  void start();
  /// Takes no new call from the client, and closes once those in flight have been answered.
  void drain();
  /// Closes both connections now.
  void close();

  void on_request(request incoming);
  void on_rdma_closed(const error& cause);

protected:
  relay(worker& home, const endpoint& client);

  virtual void connect() = 0;
  virtual void call_by_rdma(message call, reply_handler on_reply) = 0;
  /// Closes the RDMA connection, and gives up connecting.
  virtual void disconnect() = 0;

  void on_connected(const std::string& description);
  void on_unreachable(const std::string& cause);

  [[nodiscard]] worker& home() const noexcept { return home_; }
  [[nodiscard]] const settings& config() const noexcept { return home_.shared.config; }
  [[nodiscard]] record_stream& stream() const noexcept { return *stream_; }

private:
  using clock = std::chrono::steady_clock;
  using placement = std::optional<std::span<std::byte>>;

  enum class state {
    open,
    draining, ///< New calls from the client are dropped. It sends them again when it reconnects.
    flushing, ///< The server has gone, or the drain is over. Replies in hand go to the client.
    closed,
  };

  /// The record that is being read.
  struct arrival {
    enum class kind { none, call, reply };
    kind is = kind::none;
    std::uint32_t xid = 0;
    message body;
    std::span<std::byte> bytes;
    call_budget::lease lease;
  };

  /// A call that awaits its reply.
  struct call_in_flight {
    clock::time_point since;
    std::size_t charge = 0;
    bool is_plain_compound = false;
    call_budget::lease lease;
  };

  struct ended_call {
    std::uint32_t xid = 0;
    clock::time_point when;
  };

  placement on_head(const wire::record_head& head) override;
  void on_record(std::size_t size) override;
  void on_sent(std::size_t charge) override;
  void on_stream_closed(const std::string& fault) override;

  placement place_reply(const wire::record_head& head);
  void relay_reply(arrival record, std::size_t size);

  placement place_call(const wire::record_head& head);
  placement place_in_pool(std::size_t size);
  void pass_duplicate(std::uint32_t xid, clock::time_point first_sent);
  void relay_call(arrival call, std::size_t size);
  void on_reply(std::uint32_t xid, const error& failure, reply answer);
  [[nodiscard]] bool has_ended(std::uint32_t xid);
  void refuse(const wire::reply_header& verdict, const std::string& cause, std::size_t charge);

  placement place(buffer memory);
  placement place_inline(std::size_t size);
  placement wait_for_pool();

  void flush();
  void settle();
  void fail(const std::string& cause);
  void say(const std::string& text) const;
  void report_call(std::uint32_t xid, const std::string& cause);
  void report_if_malformed(const message& answer, bool to_plain_compound);

  [[nodiscard]] bool relaying() const noexcept { return state_ <= state::draining; }

  worker& home_;
  endpoint client_;
  bool client_on_tcp_;
  state state_ = state::open;
  std::shared_ptr<record_stream> stream_;
  arrival arriving_;
  unsigned reports_ = 0;

  std::unordered_map<std::uint32_t, request> requests_;
  std::size_t replies_leaving_ = 0;

  std::unordered_map<std::uint32_t, call_in_flight> calls_;
  /// The latest calls that were ended for good, oldest first. A TCP client takes SYSTEM_ERR as a
  /// reason to send its call again.
  std::deque<ended_call> ended_;
  std::size_t admitted_calls_ = 0;
  std::size_t admitted_bytes_ = 0;
  bool awaiting_budget_ = false;
  asio::steady_timer timer_;
};

/// For a client that has connected by RDMA, and a `tcp://` server.
std::shared_ptr<relay> relay_rdma_client(worker& home, const connection& client);
/// For a client that has connected by TCP, and an RDMA server.
std::shared_ptr<relay> relay_tcp_client(worker& home, tcp::socket client, const endpoint& peer);

} // namespace rpcrdma::gateway
