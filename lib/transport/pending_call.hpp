// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "engine/event_loop.hpp"
#include "transport/chunk_plan.hpp"
#include "wire/plain.hpp"

#include <rpcrdma/call.hpp>
#include <rpcrdma/connection.hpp>
#include <rpcrdma/options.hpp>

#include <bit>
#include <cstdint>
#include <vector>

namespace rpcrdma::detail {

class call_sender;
struct exposed_chunks;

enum class call_state : std::uint8_t {
  spare,
  queued,         ///< Waiting for a connection, a credit or memory.
  awaiting_reply, ///< Sent. It holds a credit, and its keys are live.
  revoking,       ///< Answered. Its keys are being invalidated.
  fencing,        ///< Given up with live keys. The connection is closing.
  finished,       ///< Its handler is about to run.
};

/// One call, from `call_table::submit` to its handler. A small call with no binding touches only
/// the first group of fields.
struct pending_call final : list_link<pending_call> {
  call_id id{};
  pending_call* next = nullptr; ///< In its bucket of the `xid_table`, or among the spares.
  std::uint32_t xid = 0;
  std::uint32_t times_sent = 0;
  call_state state = call_state::spare;
  bool repeatable = false;
  bool urgent = false;
  bool has_bounds = false; ///< The second group of fields is in use.
  std::chrono::nanoseconds timeout{};
  time_point started = never; ///< For a call made in a pass, set at the end of that pass.
  message body;
  reply_handler on_reply;
  call_sender* sender = nullptr;    ///< Once it has been sent.
  exposed_chunks* chunks = nullptr; ///< The requester's, while the peer holds keys to this call.
  reply answer;
  error failure;
  call_id counted_wait{}; ///< Equals `id` once it has waited for a credit.

  // How long the reply can be, and what may be placed directly. These decide the call's form.
  wire::call_header header; ///< Decoded only where placement needs it.
  bool may_place = false;
  bool avoid_write_chunks = false;
  std::size_t max_reply = 0;
  std::vector<std::size_t> result_sizes;
  std::vector<buffer> result_memory;
  std::optional<connection> via; ///< As in `call_options`.

  /// Checks `body`, and works out the second group of fields. False, with `failure` set, if the
  /// call cannot be sent.
  [[nodiscard]] bool prepare(const call_options& options, const connection_options& limits) {
    const message_body* call = access::body(body);
    // A flat message has no marks, and is shorter than any limit.
    if (call == nullptr || !call->is_flat || limits.binding || !options.results.empty() ||
        options.max_reply != 0 || options.via != nullptr ||
        !wire::is_whole_call({call->storage.get(), call->size})) [[unlikely]]
      return prepare_in_full(options, limits);
    xid = wire::load32(call->storage.get());
    return true;
  }
  [[nodiscard]] call_shape shape() const noexcept;

  /// Whether this reply, which came whole, needs no more checks, and fits the storage of the call's
  /// own message.
  [[nodiscard]] bool is_plain_reply(std::span<const std::byte> whole) const noexcept {
    const message_body& own = *access::body(body);
    return whole.size() <= own.capacity && own.capacity <= message_body::most_capacity_kept &&
           wire::is_plain_success(whole);
  }
  /// Makes such a reply the `answer` of a call with no chunks. The call has no more use for its own
  /// message, so the reply takes that over.
  void take_plain_reply(std::span<const std::byte> whole);
  /// With all of the reply in `answer`, checks it, and has the binding put placed results back into
  /// the stream. Sets `failure` if the reply is unusable.
  void check_reply(const binding* rules);

  /// Lets go of the caller's buffers.
  void forget_bounds() noexcept;

private:
  [[nodiscard]] bool prepare_in_full(const call_options& options, const connection_options& limits);
  [[nodiscard]] error find_bounds(const call_options& options, const connection_options& limits);
  [[nodiscard]] error find_placeable(const call_options& options, const connection_options& limits);
  [[nodiscard]] error find_reply_fault(const binding* rules);
};

/// The calls that await a reply, by XID. It allocates only when it is made.
class xid_table {
public:
  explicit xid_table(std::size_t most_calls)
      : buckets_(std::bit_ceil(std::max<std::size_t>(2, 2 * most_calls))),
        shift_(32 - std::countr_zero(buckets_.size())) {}

  [[nodiscard]] pending_call* find(std::uint32_t xid) noexcept { return slot_of(xid); }
  void insert(pending_call& call) noexcept { call.next = std::exchange(bucket(call.xid), &call); }
  /// Finds a call, and takes it out, if this is its sender.
  pending_call* take(std::uint32_t xid, const call_sender& sender) noexcept {
    pending_call*& slot = slot_of(xid);
    return slot != nullptr && slot->sender == &sender ? std::exchange(slot, slot->next) : nullptr;
  }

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
