// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One connection to the server. It sends what a case lays out, and checks every Send that comes
// back against the rules that hold for all of them.

#include "conform/server/offer.hpp"

#include <map>

namespace rpcrdma::conform::server_mode {

struct requester_options {
  /// What the server should take our private data to mean.
  wire::private_data meaning{.send_size = 4096, .receive_size = 4096};
  std::optional<bytes> private_data{}; ///< By default, the encoding of `meaning`.
  std::uint32_t credits = 8;           ///< What calls ask for.
  /// False for the suite's own work, which should survive a wrong grant, size or opcode.
  bool strict = true;
};

class requester {
public:
  /// Throws `exception` if it cannot connect.
  requester(server_under_test& server, const requester_options& wanted);

  [[nodiscard]] offer prepare(const rpc_call& call, const layout& plan = {});
  /// Skips the case if the Send would pass the server's inline threshold.
  void send(const offer& call);
  /// Sends other bytes in the call's place.
  void send(const offer& call, byte_view instead);
  /// The next answer to any call in flight. Nothing if the connection or the time ended first.
  [[nodiscard]] std::optional<answer> poll(std::optional<duration> limit = {});
  /// The same, but that fails the case.
  [[nodiscard]] answer receive();

  /// Sends, and receives.
  [[nodiscard]] answer exchange(const offer& call);
  /// Prepares, exchanges, and requires SUCCESS.
  answer call(const rpc_call& call, const layout& plan = {});
  /// Sends, and returns nothing if the server closes the connection. Silence fails the case.
  [[nodiscard]] std::optional<answer> exchange_or_close(const offer& call);

  /// Makes a first call, and returns how many may now be in flight. Skips the case below `least`.
  std::uint32_t open_window(std::uint32_t least);
  /// Sends this many NULL calls at once, and requires all to succeed.
  void burst(std::uint32_t count);
  /// Requires that the server still answers, and sends nothing else.
  void require_silence();

  /// From now on callbacks are legal. CB_NULL is answered, and any other is kept.
  void allow_callbacks() noexcept { takes_callbacks_ = true; }
  [[nodiscard]] transport_message await_callback();
  void answer_callback(std::uint32_t xid, byte_view results, std::uint32_t grant);

  [[nodiscard]] link& connection() noexcept { return *link_; }
  [[nodiscard]] const std::optional<wire::private_data>& advertised() const noexcept {
    return advertised_;
  }
  [[nodiscard]] std::size_t call_threshold() const noexcept;
  [[nodiscard]] std::size_t reply_threshold() const noexcept;
  [[nodiscard]] std::uint32_t window() const noexcept;

  std::uint32_t credits; ///< What the next call asks for.

private:
  [[noreturn]] void fail_for_silence(std::string expected) const;
  /// Nothing if it was a callback.
  std::optional<answer> take(const received_send& got);
  void check_invalidation(const received_send& got, const offer* call) const;
  void take_callback(const received_send& got, transport_message message);

  server_under_test* server_;
  requester_options options_;
  std::unique_ptr<link> link_;
  std::optional<wire::private_data> advertised_;
  std::map<std::uint32_t, offer> in_flight_;
  std::uint32_t granted_ = 1;
  bool takes_callbacks_ = false;
  std::deque<transport_message> callbacks_;
};

/// The most calls that a case has in flight.
inline constexpr std::uint32_t widest_window = 128;

} // namespace rpcrdma::conform::server_mode
