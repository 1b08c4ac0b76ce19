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

/// One call, from `submit` to its handler. Each state has a list in the requester.
struct pending_call final : list_link<pending_call>, fabric::completion {
  requester* owner = nullptr;
  call_id id{};
  call_state state = call_state::spare;

  std::uint32_t xid = 0;
  message body;
  reply_handler on_reply;
  time_point deadline = never;
  bool repeatable = false;
  bool urgent = false;
  std::uint32_t times_sent = 0;
  pending_call* next_in_bucket = nullptr;

  // What decides its form.
  wire::call_header header; ///< Decoded only where placement needs it.
  bool may_place = false;
  bool avoid_write_chunks = false;
  std::size_t max_reply = 0;
  std::vector<std::size_t> result_sizes;
  std::vector<buffer> result_memory;

  call_chunks chunks;
  std::size_t revokes_pending = 0;
  reply answer;
  error failure;

  /// Works out the reply's bound and what may be placed.
  [[nodiscard]] error survey(const call_options& options, const connection_options& limits);
  [[nodiscard]] call_shape shape() const noexcept;
  /// With its keys dead, makes `answer` of what arrived, and checks it.
  [[nodiscard]] error assemble_reply(event_loop& loop, const binding* rules);

  /// One of its keys is dead.
  void on_complete() override;

private:
  [[nodiscard]] error survey_placement(const call_options& options,
                                       const connection_options& limits);
};

/// The calls that hold a credit, by XID. It allocates only when it is made.
class xid_table {
public:
  explicit xid_table(std::size_t most_calls) : buckets_(std::bit_ceil(2 * most_calls)) {}

  [[nodiscard]] pending_call* find(std::uint32_t xid) noexcept { return slot_of(xid); }
  void insert(pending_call& call) noexcept {
    call.next_in_bucket = std::exchange(bucket(call.xid), &call);
  }
  void erase(const pending_call& call) noexcept { slot_of(call.xid) = call.next_in_bucket; }
  void clear() noexcept { std::ranges::fill(buckets_, nullptr); }

private:
  /// Multiplying spreads XIDs that count in either byte order.
  pending_call*& bucket(std::uint32_t xid) noexcept {
    const std::uint32_t mixed = xid * 0x9e3779b1U;
    return buckets_[(mixed * std::uint64_t{buckets_.size()}) >> 32U];
  }
  pending_call*& slot_of(std::uint32_t xid) noexcept {
    pending_call** slot = &bucket(xid);
    while (*slot != nullptr && (*slot)->xid != xid)
      slot = &(*slot)->next_in_bucket;
    return *slot;
  }

  std::vector<pending_call*> buckets_;
};

} // namespace rpcrdma::detail
