// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The requester's half of RFC 8166: a client's calls, or a server's callbacks.
//
// A requester outlives its connections. It owns each call from `submit` until the handler runs,
// and the handler runs only when the peer can no longer reach the call's memory: after its keys
// have been revoked, or after the queue pair has been destroyed.
//
// The entry points of an inline call are flattened, here and in the responder. So what such a call
// does not run is marked `noinline`, which keeps it out of their straight line.

#include "transport/memory_share.hpp"
#include "transport/pending_call.hpp"

#include <deque>
#include <string>
#include <vector>

namespace rpcrdma::detail {

class channel;

struct requester_rules {
  bool reverse = false; ///< Callbacks: no chunks (RFC 8167, section 5.3).
  bool any_layout = false;
  bool reserve_credit = false;
  std::uint32_t max_repeats = 0;
};

class requester final : private memory_waiter {
public:
  /// `options` outlives the requester.
  requester(event_loop& loop, const connection_options& options, requester_rules rules);

  call_id submit(message&& call, const call_options& options, reply_handler&& on_reply);
  void cancel(call_id id);
  [[nodiscard]] bool has_queued() const noexcept { return !queued_.empty(); }
  /// Whether a reply has arrived since `attach`.
  [[nodiscard]] bool has_been_answered() const noexcept { return answered_; }

  /// A connection is up, with receives posted for this many replies.
  void attach(channel& via, std::uint32_t credits);
  /// Its queue pair has been destroyed. Sent calls fail with `cause`, unless they may be repeated.
  void detach(const error& cause);
  void fail_queued(const error& cause);
  /// Runs the handlers that are due now. Otherwise the end of the engine's pass does.
  void deliver_finished();

  /// A message of the reply direction, or RDMA_ERROR. `payload` is what follows the header.
  void on_reply(const wire::header& header, std::span<const std::byte> payload);
  /// The same for an RDMA_MSG with no chunks, whose RPC header says SUCCESS and has its XID.
  void on_plain_success(std::uint32_t xid, std::uint32_t granted,
                        std::span<const std::byte> payload);

private:
  friend struct pending_call;

  pending_call& new_call();
  void add_spare();
  void recycle(pending_call& call) noexcept;

  /// Nothing is queued, and the call needs no chunk and has a credit: the way of most small calls.
  [[nodiscard]] bool can_leave_now(const pending_call& call) noexcept;
  void enqueue(pending_call& call);
  bool retry() override;
  void pump() noexcept;
  /// Sends while there are calls, credits and memory. With `has_turn`, one call with chunks may go
  /// although others wait for memory. False if the pool refused one.
  bool send_queued(bool has_turn);
  [[nodiscard]] bool has_credit_for(const pending_call& call) const noexcept;
  void recover_credits();
  void send_inline(pending_call& call);
  void post_inline(pending_call& call);
  [[nodiscard]] std::size_t queued_pool_bytes();
  /// False if it has to wait for the pool.
  bool send_with_chunks(pending_call& call, const call_shape& shape, const chunk_plan& plan);
  void note_sent(pending_call& call, bool with_chunks);
  void wait_for_memory();

  [[nodiscard]] pending_call* claim(std::uint32_t xid, std::uint32_t granted);
  void take_reply(pending_call& call, const wire::header& header,
                  std::span<const std::byte> payload);
  void on_keys_dead(pending_call& call);
  void conclude(pending_call& call);
  void fail(pending_call& call, const error& cause);
  void complete(pending_call& call);
  void complete(pending_call& call, reply&& answer);
  void complete_failed(pending_call& call);

  [[nodiscard]] std::string obstacle_to(const pending_call& queued) const;
  void give_up(pending_call& call, errc why);
  void time_out_after(pending_call& call, std::chrono::nanoseconds timeout);
  void set_deadline(pending_call& call, time_point when);
  void date_calls();
  void expire_calls();

  event_loop* loop_;
  const connection_options* options_;
  requester_rules rules_;
  channel* via_ = nullptr;

  std::size_t longest_inline_ = 0; ///< Of a call that may leave at once.
  std::uint32_t asked_ = 0;
  std::uint32_t granted_ = 0;
  std::uint32_t in_flight_ = 0; ///< Credits in use, by abandoned calls too.
  std::uint32_t abandoned_ = 0;
  memory_share held_;
  bool answered_ = false;
  bool delivering_ = false;

  std::deque<pending_call> calls_; ///< The low bits of a `call_id` index it.
  pending_call* spare_ = nullptr;
  intrusive_list<pending_call> queued_;
  intrusive_list<pending_call> sent_; ///< In the order of sending, until their keys are dead.
  intrusive_list<pending_call> finished_;
  xid_table by_xid_;
  message used_body_; ///< Of the last call sent. The next reply takes it while it is in the cache.

  std::vector<pending_call*> undated_;
  task dating_;
  timer deadlines_; ///< Never later than the earliest deadline.
  task delivery_;
  timer late_delivery_;
};

} // namespace rpcrdma::detail
