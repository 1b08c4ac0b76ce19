// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Judges one connection, given its events in the order in which they happened.
//
// A breach that one message shows is certain. But some show only as an absence: no reply gave the
// client that credit, or no call offered that memory. The capture may simply have lost the missing
// message, and a loss shows only when that side's next packet comes. So such a breach is first a
// *suspicion*. A later event from that side confirms it, and a gap dismisses it.

#include "conform/capture/call_table.hpp"
#include "conform/capture/credit_window.hpp"
#include "conform/capture/message_rules.hpp"

#include <set>

namespace rpcrdma::conform::capture_mode {

enum class role : std::uint8_t { client, server };

class rule_checker {
public:
  /// `figures` has what each side announced, and gets the counts.
  rule_checker(findings& found, connection_summary& figures) noexcept
      : found_(&found), figures_(&figures), credits_(figures) {}

  /// The capture holds this side's traffic from its very start.
  void open(role side);
  void take(role from, const event& next);
  /// Whether the event answers a call that has not been taken yet.
  [[nodiscard]] bool lacks_call(const event& from_server) const;
  /// Forgets the oldest calls, so that a capture with no replies cannot fill the memory.
  void limit_calls(std::size_t most);
  /// The connection is idle, so it needs no memory in reserve.
  void rest() noexcept { calls_.shrink(); }
  /// With `shows_losses`, even a side's last packets cannot be missing unnoticed.
  void finish(bool shows_losses);

private:
  struct suspicion {
    rule which;
    frame_stamp at;
    breach what;
    std::uint64_t ordinal = 0; ///< Of a call that no grant has allowed so far.
    /// A lost call would explain it only if that call used another's key again.
    bool is_strong = false;
  };
  struct history {
    bool is_whole = false; ///< Nothing is missing since the connection began.
    std::optional<frame_stamp> last_gap{};
    std::uint64_t gaps = 0;
    std::uint64_t cut_off = 0;
    bool has_events = false;
    std::vector<suspicion> awaiting{}; ///< Those that a message from this side could dispel.

    /// Whether nothing can be missing from just before `since` until now.
    [[nodiscard]] bool is_whole_since(const frame_stamp& since) const noexcept {
      return is_whole || (last_gap && since.is_after(*last_gap));
    }
  };

  void lose(role from, const frame_stamp& at);
  template <class Explain> void suspect(history& witness, suspicion doubt, Explain explain);
  void settle(history& witness, const frame_stamp& now);
  void confirm(suspicion& doubt);

  void take_send(role from, const seen_message& message);
  void check_size(role from, const seen_message& message);
  void take_from_client(const seen_message& message);
  void take_call(const seen_message& message, bool is_certain);
  open_call& remember(const seen_message& message);
  void count_call(const seen_message& message);
  void spend_credit(const seen_message& message, open_call& call);
  void take_from_server(const seen_message& message);
  void take_reply(const seen_message& message, bool is_certain);
  void take_stray_reply(const seen_message& message);
  void take_transfer(const event& transfer);
  void drop_call(std::uint32_t xid);
  void explain_limits();

  findings* found_;
  connection_summary* figures_;
  history client_;
  history server_;
  call_table calls_;
  credit_window credits_;
  std::set<std::uint32_t> callbacks_; ///< The XIDs of those that have had no reply.
};

} // namespace rpcrdma::conform::capture_mode
