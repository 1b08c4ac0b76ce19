// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The calls of one client, or the callbacks of one of a server's connections.
//
// The table knows nothing of RDMA or TCP, and outlives connections. It owns each call from `submit`
// until its handler has run: it keeps the queue, the XIDs and the deadlines, decides what is
// repeated, and is the one place where a handler runs. Getting a call to the peer is the job of a
// `call_sender`, of which there is one for each connection. requester.hpp follows one call through
// both.

#include "transport/memory_share.hpp"
#include "transport/pending_call.hpp"

#include <deque>
#include <string>
#include <vector>

namespace rpcrdma::detail {

struct sender_rules {
  bool reverse = false;    ///< It sends callbacks, which have no chunks (RFC 8167, section 5.3).
  bool any_layout = false; ///< As in `client_options`.
  bool reserve_credit = false; ///< As in `client_options`.
  /// The server may be turning this connection away, which on TCP it can only do after accepting
  /// it. So it takes no call until it has lasted a moment, and the client's others take them all.
  bool on_probation = false;

  /// Whether a call may go while `in_flight` of `credits` are in use.
  [[nodiscard]] bool has_credit_for(const pending_call& call, std::uint32_t in_flight,
                                    std::uint32_t credits) const noexcept {
    const bool holds_back = reserve_credit && !call.urgent && credits > 1;
    return in_flight + (holds_back ? 1U : 0U) < credits;
  }
};

/// What a table asks of a connection. From `call_table::mark_sent` on, the sender keeps the call
/// on a list of its own, and gives it back by `complete`, `complete_later`, `fail` or
/// `repeat_or_fail`. It must not do so while the peer can still reach the call's memory.
class call_sender {
public:
  /// `call_table::submit`. Each kind of sender has its own copy of that, by `submit_to`, so that a
  /// small call is one function with no virtual call in it.
  virtual call_id submit(message&& call, const call_options& options, reply_handler&& on_reply) = 0;
  /// Returns true if it has sent the call, or failed it. Otherwise the call has to wait, and the
  /// sender calls `send_queued` when it can go on.
  [[nodiscard]] virtual bool send(pending_call& call) = 0;
  [[nodiscard]] virtual bool has_credit_for(const pending_call& call) const noexcept = 0;
  [[nodiscard]] virtual std::uint32_t credits_in_use() const noexcept = 0;
  [[nodiscard]] virtual const channel& link() const noexcept = 0;
  /// What a queued call is waiting for, such as "a credit".
  [[nodiscard]] virtual std::string obstacle_to(const pending_call& queued) const = 0;
  /// A sent call was cancelled, or has timed out.
  virtual void give_up(pending_call& sent, errc why) = 0;

protected:
  ~call_sender() = default;
};

/// The error of a call that was cancelled, or timed out, while it waited for `awaited`.
[[nodiscard]] error given_up(errc why, std::string_view awaited);

class call_table {
public:
  /// `options` outlives the table. A call is sent again at most `max_repeats` times.
  call_table(event_loop& loop, const connection_options& options, std::uint32_t max_repeats,
             std::uint32_t connections = 1);

  // For the table's owner.

  call_id submit(message&& call, const call_options& options, reply_handler&& on_reply) {
    if (only_sender_ != nullptr && options.via == nullptr) [[likely]]
      return only_sender_->submit(std::move(call), options, std::move(on_reply));
    return submit_to_any(std::move(call), options, std::move(on_reply));
  }
  void cancel(call_id id);
  [[nodiscard]] bool has_queued() const noexcept { return !queued_.empty(); }
  void fail_queued(const error& cause);
  /// Runs the handlers that `complete_later` has put off, without waiting for the end of the pass.
  void run_due_handlers();

  // For its sender.

  /// `send` is the sender's, and is tried unless other calls are queued.
  call_id submit_to(auto&& send, message&& call, const call_options& options,
                    reply_handler&& on_reply);
  void attach(call_sender& sender) noexcept;
  /// Fails the queued calls that had to go by this sender.
  void detach(call_sender& sender, const error& cause);
  /// Offers the senders the queued calls, in order, until they take no more.
  void send_queued() noexcept {
    if (!queued_.empty())
      offer_queue();
  }

  /// Fails the call, and returns true, if another that awaits its reply has the same XID.
  [[nodiscard]] bool fail_if_duplicate(pending_call& call);
  /// The same for a callback that is too early: RFC 8167, section 6.
  void fail_early_callback(pending_call& call);
  /// Counts a call that has found no credit, once however often it is offered.
  void count_credit_wait(pending_call& call) noexcept {
    if (std::exchange(call.counted_wait, call.id) != call.id)
      loop_->count(stat::credit_waits);
  }
  void mark_sent(pending_call& call, call_sender& sender) noexcept;
  /// Finds the call that awaits this XID from this sender's connection, if any. A reply on another
  /// connection says nothing about the call's keys.
  [[nodiscard]] pending_call* find_by_xid(std::uint32_t xid, const call_sender& sender) noexcept {
    pending_call* found = by_xid_.find(xid);
    return found != nullptr && found->sender == &sender ? found : nullptr;
  }
  /// The same, and from now on the XID is free.
  pending_call* take_by_xid(std::uint32_t xid, const call_sender& sender) noexcept {
    return by_xid_.take(xid, sender);
  }
  /// What the chunks of all its senders hold of the budget.
  [[nodiscard]] memory_share& share() noexcept { return share_; }
  /// How much of the pool `first` and the queued calls hold, in their messages and result buffers.
  [[nodiscard]] std::size_t queued_pool_bytes(pending_call& first);

  /// Runs the handler now, with the call's `failure` or else its `answer`.
  void complete(pending_call& call);
  /// `complete` at the end of the pass: for wherever the application's code may be on the stack.
  void complete_later(pending_call& call);
  void fail(pending_call& call, const error& cause);
  /// The connection of these sent calls has ended. Those that may be repeated go to the head of the
  /// queue, in their order.
  void repeat_or_fail(intrusive_list<pending_call>& unanswered, const error& cause);

private:
  [[nodiscard]] pending_call& new_call();
  void add_spare();
  void offer_queue() noexcept;
  [[nodiscard]] bool offer(pending_call& call);
  [[nodiscard]] call_sender* sender_of(const connection& link) const noexcept;
  [[nodiscard]] std::string obstacle_to(const pending_call& queued) const;
  call_id submit_to_any(message&& call, const call_options& options, reply_handler&& on_reply);
  void enqueue(pending_call& call, bool was_offered) noexcept;
  void fail_duplicate(pending_call& call);
  void describe_failure(pending_call& call);

  void give_up(pending_call& call, errc why);
  void start_clock(pending_call& call);
  void set_new_deadlines();
  void expire_by(time_point deadline);
  void expire_calls();

  event_loop* loop_;
  const connection_options* options_;
  std::uint32_t max_repeats_;
  call_sender* only_sender_ = nullptr; ///< Null unless there is exactly one.
  std::vector<call_sender*> senders_;
  memory_share share_;

  std::deque<pending_call> calls_; ///< Every call ever made room for. It never shrinks.
  pending_call* spare_ = nullptr;
  intrusive_list<pending_call> queued_;
  intrusive_list<pending_call> finished_;
  xid_table by_xid_;
  bool running_handlers_ = false;

  /// Calls made in this pass. They share one reading of the clock, taken after they have left.
  std::vector<pending_call*> without_deadline_;
  task deadline_setting_;
  timer deadlines_; ///< Never later than the earliest deadline.
  task due_handlers_;
  timer due_handlers_retry_;
};

inline call_id call_table::submit_to(auto&& send, message&& call, const call_options& options,
                                     reply_handler&& on_reply) {
  pending_call& added = new_call();
  access::body(added.body) = std::exchange(access::body(call), nullptr);
  added.repeatable = options.repeatable;
  added.urgent = options.urgent;
  added.timeout = options.timeout;
  if (loop_->in_pass()) [[likely]]
    without_deadline_.push_back(&added);
  else
    start_clock(added);

  if (added.prepare(options, *options_)) [[likely]] {
    added.state = call_state::queued;
    const bool is_first = queued_.empty();
    if (is_first) [[likely]]
      loop_->guard([&] { std::ignore = send(added); });
    if (added.state == call_state::queued) [[unlikely]]
      enqueue(added, is_first);
  } else {
    complete_later(added);
  }
  if (!without_deadline_.empty()) [[likely]]
    deadline_setting_.schedule(); // Behind the task that posts the Send.
  // Last, since the caller has only just written it, and reading it sooner would stall. A spare's
  // handler is empty, so there is none to destroy.
  std::construct_at(&added.on_reply, std::move(on_reply));
  return added.id;
}

} // namespace rpcrdma::detail
