// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One connection in a capture. It collects the events of both directions, works out whether they
// are RPC-over-RDMA and who is the client, and hands them to a `rule_checker` in the order in which
// they happened. To allow for that, it holds each event back until the capture has moved on.

#include "conform/capture/rule_checker.hpp"

#include <deque>
#include <functional>

namespace rpcrdma::conform::capture_mode {

/// What all connections of a capture add to.
struct capture_state {
  findings found;
  summary totals;
  std::size_t live_connections = 0;
  std::uint64_t events = 0;
  /// From Sends that have been judged. Using them again saves most of the cost of a small one.
  std::vector<bytes> spare_buffers;
  std::uint64_t foreign_connections = 0; ///< RDMA, but of another protocol.
  /// If it is set, it is shown each message, with its sender's name.
  std::function<void(const std::string&, const seen_message&)> observer;
};

/// Its two sides are numbered 0 and 1, in no particular order.
class connection {
public:
  /// With `shows_losses`, each packet acknowledges the other side's, as on TCP.
  connection(capture_state& shared, std::string fabric, bool shows_losses);
  connection(const connection&) = delete;
  connection& operator=(const connection&) = delete;
  ~connection() { --shared_->live_connections; }

  void name(unsigned side, std::string text) { sides_.at(side).name = std::move(text); }
  [[nodiscard]] bool has_name(unsigned side) const { return !sides_.at(side).name.empty(); }
  /// The port of a side that is, or may be, the server.
  void note_port(unsigned side, std::uint32_t port);
  /// The capture holds the side's connect request or its accept, and all that it sends after that.
  void open(unsigned side, role which, extent private_data, const frame_stamp& at);
  /// An empty Send, to be filled and added.
  [[nodiscard]] captured_send new_send();
  void add(unsigned side, event next);
  /// Notes that a packet, with or without an event, belongs to the connection.
  void touch(const frame_stamp& at) noexcept;
  /// The first cause stands. The text follows "the client" or "the server".
  void end(unsigned side, const std::string& how, const frame_stamp& at);
  void note(std::string limit) { figures_.unjudged.push_back(std::move(limit)); }
  void count_rnr_nak() noexcept { ++figures_.rnr_naks; }
  /// Takes over a direction that was first thought to be a connection of its own.
  void adopt(unsigned side, connection& other, unsigned its_side, const frame_stamp& at);

  [[nodiscard]] bool has_handshake() const noexcept { return has_handshake_; }
  [[nodiscard]] bool has_ended() const noexcept { return ended_by_.has_value(); }
  [[nodiscard]] std::uint64_t last_frame() const noexcept { return figures_.last_frame; }

  /// Judges the events from before this frame.
  void judge_before(std::uint64_t frame);
  /// Judges the rest, and adds the connection to the totals.
  void finish();

private:
  struct direction {
    std::string name;
    std::deque<event> queue;
  };

  void recognise(unsigned side, const seen_message& message);
  [[nodiscard]] unsigned next_side() const;
  void judge(unsigned side, const event& next);
  void check_reserved_bits(rule which, const announcement& said);

  capture_state* shared_;
  bool shows_losses_;
  std::array<direction, 2> sides_;
  unsigned client_ = 0;
  bool knows_client_ = false;
  bool has_handshake_ = false;
  bool is_rpc_ = false;
  bool has_sends_ = false;
  std::optional<unsigned> ended_by_;
  nanoseconds first_time_{};
  connection_summary figures_;
  rule_checker rule_checker_{shared_->found, figures_};
};

} // namespace rpcrdma::conform::capture_mode
