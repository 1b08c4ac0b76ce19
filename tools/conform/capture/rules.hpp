// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The rules that can be judged from outside, and the tally of how each has fared.

#include "conform/capture/event.hpp"
#include "conform/case.hpp"

#include <array>

namespace rpcrdma::conform::capture_mode {

/// In the order of `case_list()`.
enum class rule : std::size_t {
  // What the client sends.
  call_version,
  call_procedure,
  call_lists,
  call_xid,
  call_rpc_header,
  call_long_form,
  call_long_round_up,
  call_eligible,
  call_read_position,
  call_read_length,
  call_read_round_up,
  call_stream_round_up,
  call_write_size,
  call_write_round_up,
  call_reply_room,
  call_reply_size,
  first_call,
  grant_obeyed,
  call_reserved_bits,
  call_threshold,
  call_default_threshold,
  callback_reply_form,
  callback_reply_grant,

  // What the server sends.
  reply_header,
  reply_has_call,
  reply_xid,
  grant_in_reply,
  grant_in_error,
  reply_read_list,
  write_list_echo,
  write_lengths,
  write_order,
  write_item,
  write_round_up,
  write_bypassed,
  write_ineligible,
  write_for_failure,
  write_for_context,
  write_under_integrity,
  write_under_privacy,
  reply_chunk_echo,
  long_reply_lengths,
  long_reply_form,
  callback_form,
  reply_reserved_bits,
  reply_threshold,
  reply_default_threshold,
  requester_clears_r,
  responder_clears_r,
  invalidates_own,

  // The server's Reads and Writes.
  read_in_chunk,
  write_in_chunk,
  write_chunk_room,
  reply_chunk_room,
  late_read,
  late_write,
  late_reply_write,

  // How the server answers a bad message.
  answer_short,
  answer_error,
  answer_done,
  answer_version,
  answer_procedure,
  answer_msgp,
  answer_nomsg,
  answer_truncated,
  answer_discriminant,
  answer_position,
};
inline constexpr std::size_t rule_count = static_cast<std::size_t>(rule::answer_position) + 1;

/// Each rule has the ID and the level of the live case that provokes the same fault.
[[nodiscard]] std::vector<case_info> case_list();

/// One breach of a rule.
struct breach {
  std::string expected;
  std::string actual;
  std::vector<std::string> messages{};
};

struct tally {
  static constexpr std::size_t most_frames = 20;

  std::uint64_t kept = 0;
  std::uint64_t broken = 0;
  std::uint64_t unjudged = 0;          ///< The capture lacks something that a verdict needs.
  std::vector<std::uint64_t> frames{}; ///< Of the first breaches.
  breach first{};

  [[nodiscard]] outcome to_outcome() const;
};

class findings {
public:
  void pass(rule which) noexcept { ++of(which).kept; }
  void doubt(rule which) noexcept { ++of(which).unjudged; }
  /// `explain` returns the `breach`. Only the first of each rule is put into words.
  template <class Explain>
  [[gnu::cold, gnu::noinline]] void fail(rule which, const frame_stamp& at, Explain explain) {
    tally& count = of(which);
    if (count.broken++ == 0)
      count.first = explain();
    if (count.frames.size() < tally::most_frames &&
        (count.frames.empty() || count.frames.back() != at.frame))
      count.frames.push_back(at.frame);
  }
  /// Returns `holds`.
  template <class Explain>
  bool check(rule which, bool holds, const frame_stamp& at, Explain explain) {
    if (holds)
      pass(which);
    else
      fail(which, at, explain);
    return holds;
  }

  [[nodiscard]] const tally& operator[](rule which) const noexcept {
    return tallies_[static_cast<std::size_t>(which)];
  }

private:
  tally& of(rule which) noexcept { return tallies_[static_cast<std::size_t>(which)]; }

  std::array<tally, rule_count> tallies_;
};

} // namespace rpcrdma::conform::capture_mode
