// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The requester's half of RFC 8166, on one connection: credits, chunks and keys. It sends a
// client's calls, or a server's callbacks, for a `call_table`.
//
// An NFS READ goes through it like this.
//
//  1. The application calls `client::call`. `call_table::submit` works out how long the reply can
//     be, queues the call, and offers it to `send`.
//  2. `send` needs a credit. A connection starts with one, and every reply says how many the
//     responder grants (section 3.3). With none free, the call stays in the table's queue.
//  3. `plan_chunks` picks the call's form from the inline thresholds. The READ's data will not fit
//     inline, so it gets a Write chunk. `call_chunks::prepare` takes and registers that memory, and
//     `call_chunks::send` opens it to the peer under a fresh key and posts the Send behind that.
//  4. The responder writes the data by RDMA, and sends the reply. `on_reply` finds the call by its
//     XID, takes the credit back, and checks that the returned chunks are the ones that it offered.
//  5. `revoke_keys` ends the peer's access to each key: by LOCAL_INV, by deregistering, or
//     not at all if the reply's Send with Invalidate has done it.
//  6. Only when the last key is dead does `finish` read the chunks, since until then the peer could
//     change bytes that have been checked. `call_table::complete` then runs the handler.
//
// A call with no chunks has nothing to do in steps 3 and 5, so `on_reply` normally hands it
// straight to `call_table::complete`.
//
// The rule behind all of it: a handler runs only when the peer can no longer reach memory that the
// caller can see. After the reply, revoking the keys ensures that. Before the reply it does not,
// because a transfer may be under way, so `give_up` closes the connection: destroying the queue
// pair ends every key and every transfer. The exception is a call that has the only reference to
// all that it exposes. Its chunks become an *orphan*: the requester keeps their memory out of use
// until the late reply has come and the keys are dead, or the connection ends.

#include "transport/call_chunks.hpp"
#include "transport/call_table.hpp"

#include <forward_list>
#include <string>
#include <vector>

namespace rpcrdma::detail {

class rdma_channel;
class requester;

/// The chunks of one sent call, until their keys are dead. It is reused for later calls.
struct exposed_chunks final : fabric::completion {
  requester* owner = nullptr;
  pending_call* call = nullptr; ///< Null for an orphan.
  message storage;              ///< An orphan's call, whose own bytes may be exposed.
  call_chunks memory;
  std::size_t live_keys = 0; ///< While they are being revoked.
  exposed_chunks* next_spare = nullptr;

  /// One of its keys is dead.
  void on_complete() override;
};

class requester final : private call_sender, private memory_waiter {
public:
  /// The connection is up, with receives posted for `credits` replies. That many are asked for.
  requester(rdma_channel& via, call_table& calls, sender_rules rules, std::uint32_t credits);

  /// Starts taking the table's calls.
  void start() noexcept { calls_->attach(*this); }
  /// A message of the reply direction, or RDMA_ERROR. `payload` is what follows the header.
  void on_reply(const wire::header& header, std::span<const std::byte> payload);
  /// The queue pair has been destroyed, so every key is dead. Gives the table its calls back.
  void close(const error& cause);

private:
  friend struct exposed_chunks;

  struct abandoned_call {
    std::uint32_t xid = 0;
    exposed_chunks* orphan = nullptr; ///< Null if it had no chunks.
    time_point since;
  };

  call_id submit(message&& call, const call_options& options, reply_handler&& on_reply) override;
  bool send(pending_call& call) override;
  [[nodiscard]] bool has_credit_for(const pending_call& call) const noexcept override {
    return rules_.has_credit_for(call, in_flight_, granted_);
  }
  [[nodiscard]] std::uint32_t credits_in_use() const noexcept override { return in_flight_; }
  [[nodiscard]] const channel& link() const noexcept override;
  [[nodiscard]] std::string obstacle_to(const pending_call& queued) const override;
  void give_up(pending_call& sent, errc why) override;
  bool retry() override;

  bool wait_for_credit(pending_call& call);
  void take_credit(pending_call& call);
  void return_credit(std::uint32_t granted);
  void on_unmatched_reply(const wire::header& header);
  [[nodiscard]] bool has_only_abandoned_calls();
  [[nodiscard]] bool awaits_wanted_reply() const noexcept {
    return abandoned_.size() != in_flight_;
  }

  [[nodiscard]] bool is_plainly_inline(const pending_call& call) const noexcept;
  bool send_as_planned(pending_call& call);
  void send_callback(pending_call& call);
  void send_inline(pending_call& call);
  bool send_with_chunks(pending_call& call, const call_shape& shape, const chunk_plan& plan);
  void wait_for_pool();

  void check_header(pending_call& call, const wire::header& header);
  void take_reply(pending_call& call, std::span<const std::byte> payload);
  void revoke_keys(pending_call& call);
  void finish(pending_call& call);
  void assemble_reply(pending_call& call);
  void release_chunks(exposed_chunks& chunks) noexcept;

  [[nodiscard]] bool may_orphan(const pending_call& sent, errc why) const;
  void orphan(pending_call& sent);
  void release_orphan(exposed_chunks& chunks) noexcept;
  void check_orphans();
  [[nodiscard]] bool clashes_with_abandoned(const pending_call& call, bool has_chunks);

  rdma_channel* via_;
  call_table* calls_;
  sender_rules rules_;

  std::uint32_t asked_;
  std::uint32_t granted_ = 1;         ///< Until the first reply: RFC 8166, section 3.3.3.
  std::uint32_t in_flight_ = 0;       ///< Credits in use, by abandoned calls too.
  intrusive_list<pending_call> sent_; ///< In the order of sending, until their keys are dead.
  /// Calls that were given up, the oldest first. Each holds its credit until its reply comes,
  /// because the responder may not have posted a receive in its place yet.
  std::vector<abandoned_call> abandoned_;
  std::size_t orphan_bytes_ = 0;
  bool silent_since_orphan_ = false; ///< No reply has come since a call became an orphan.
  timer orphan_timer_;

  /// The pool's turn has come to this connection: one call may go although others wait.
  bool has_pool_turn_ = false;
  bool pool_refused_ = false;
  std::forward_list<exposed_chunks> all_chunks_;
  exposed_chunks* spare_chunks_ = nullptr;
};

} // namespace rpcrdma::detail
