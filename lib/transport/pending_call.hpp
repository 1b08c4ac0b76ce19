// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "transport/call_chunks.hpp"

#include <rpcrdma/call.hpp>

#include <cstdint>
#include <vector>

namespace rpcrdma::detail {

class requester;

enum class call_state : std::uint8_t {
  spare,
  queued,         ///< Waiting for a connection, a credit or memory.
  awaiting_reply, ///< Sent. It holds a credit, and its keys are live.
  abandoned,      ///< Stands in for a sent inline call that was given up: it holds the credit.
  revoking,       ///< Answered. Its keys are being invalidated.
  fencing,        ///< Given up with live keys. The connection is closing.
  finished,       ///< Its handler is about to run.
};

/// One call, from `submit` to its handler. A call with no chunks touches only the first group of
/// fields.
struct pending_call final : list_link<pending_call>, fabric::completion {
  call_id id{};
  pending_call* next = nullptr; ///< In its bucket of the `xid_table`, or among the spares.
  std::uint32_t xid = 0;
  std::uint32_t times_sent = 0;
  call_state state = call_state::spare;
  bool repeatable = false;
  bool urgent = false;
  bool surveyed = false;    ///< The fields that decide its form are in use.
  bool sent_chunks = false; ///< When it was last sent.
  std::chrono::nanoseconds timeout{};
  time_point deadline = never; ///< For a call made in a pass, set at the end of that pass.
  message body;                ///< May be dropped once it has been sent for the last time.
  reply_handler on_reply;

  // What decides its form.
  wire::call_header header; ///< Decoded only where placement needs it.
  bool may_place = false;
  bool avoid_write_chunks = false;
  std::size_t max_reply = 0;
  std::vector<std::size_t> result_sizes;
  std::vector<buffer> result_memory;

  requester* owner = nullptr;
  call_chunks chunks;
  std::size_t revokes_pending = 0;
  reply answer;
  error failure;

  /// Works out the reply's bound and what may be placed. False, with `failure` set, if it cannot be
  /// sent.
  [[nodiscard]] bool survey(const call_options& options, const connection_options& limits);
  [[nodiscard]] call_shape shape() const noexcept;
  /// With its keys dead, makes `answer` of what arrived, and checks it.
  [[nodiscard]] error assemble_reply(event_loop& loop, const binding* rules);

  /// Lets go of the caller's message and buffers.
  void drop_memory() noexcept {
    body = {};
    if (surveyed)
      forget_survey();
  }

  /// One of its keys is dead.
  void on_complete() override;

private:
  void forget_survey() noexcept;
  [[nodiscard]] bool survey_fully(const call_options& options, const connection_options& limits);
  [[nodiscard]] error survey_placement(const call_options& options,
                                       const connection_options& limits);
};

/// The calls that hold a credit, by XID. It allocates only when it is made.
class xid_table {
public:
  explicit xid_table(std::size_t most_calls)
      : buckets_(std::bit_ceil(std::max<std::size_t>(2, 2 * most_calls))),
        shift_(32 - std::countr_zero(buckets_.size())) {}

  [[nodiscard]] pending_call* find(std::uint32_t xid) noexcept { return slot_of(xid); }
  void insert(pending_call& call) noexcept { call.next = std::exchange(bucket(call.xid), &call); }
  /// Finds a call, and takes it out.
  pending_call* take(std::uint32_t xid) noexcept {
    pending_call*& slot = slot_of(xid);
    return slot != nullptr ? std::exchange(slot, slot->next) : nullptr;
  }
  void clear() noexcept { std::ranges::fill(buckets_, nullptr); }

private:
  /// Multiplying spreads XIDs that count in either byte order.
  pending_call*& bucket(std::uint32_t xid) noexcept {
    return buckets_[(xid * 0x9e3779b1U) >> shift_];
  }
  pending_call*& slot_of(std::uint32_t xid) noexcept {
    pending_call** slot = &bucket(xid);
    while (*slot != nullptr && (*slot)->xid != xid)
      slot = &(*slot)->next;
    return *slot;
  }

  std::vector<pending_call*> buckets_;
  int shift_;
};

} // namespace rpcrdma::detail
