// SPDX-License-Identifier: BSD-3-Clause
#include "transport/call_table.hpp"

#include <fmt/format.h>

#include <stdexcept>
#include <unordered_set>

namespace rpcrdma::detail {
namespace {

/// The low 24 bits of a `call_id` are the call's index in `calls_`. The bits above them count how
/// often that entry has been used, so the ID of a finished call cannot cancel a later one.
constexpr std::uint64_t call_index_limit = std::uint64_t{1} << 24U;

/// Deadlines this close together expire together, so that many of them cost few searches.
constexpr std::chrono::milliseconds deadline_granularity{1};

} // namespace

error given_up(errc why, std::string_view awaited) {
  return {why, fmt::format("the call {} while it waited for {}",
                           why == errc::cancelled ? "was cancelled" : "timed out", awaited)};
}

call_table::call_table(event_loop& loop, const connection_options& options,
                       std::uint32_t max_repeats, std::uint32_t connections)
    : loop_(&loop), options_(&options), max_repeats_(max_repeats), share_(loop.memory()),
      by_xid_(std::size_t{connections} * std::max(options.credits, options.backchannel_credits)),
      deadline_setting_(loop, [this] { set_new_deadlines(); }),
      deadlines_(loop, [this] { expire_calls(); }),
      due_handlers_(loop, [this] { run_due_handlers(); }),
      due_handlers_retry_(loop, [this] { run_due_handlers(); }) {
  senders_.reserve(connections);
}

// Taking a call.

[[gnu::noinline]] void call_table::add_spare() {
  if (calls_.size() == call_index_limit)
    throw std::length_error("too many calls are waiting");
  spare_ = &calls_.emplace_back();
  spare_->id = call_id{calls_.size() - 1};
}

pending_call& call_table::new_call() {
  if (spare_ == nullptr) [[unlikely]]
    add_spare();
  pending_call& call = *std::exchange(spare_, spare_->next);
  call.id = call_id{static_cast<std::uint64_t>(call.id) + call_index_limit};
  call.times_sent = 0;
  call.started = never;
  return call;
}

call_id call_table::submit_to_any(message&& call, const call_options& options,
                                  reply_handler&& on_reply) {
  return submit_to([this](pending_call& added) { return offer(added); }, std::move(call), options,
                   std::move(on_reply));
}

// Sending.

void call_table::attach(call_sender& sender) noexcept {
  senders_.push_back(&sender);
  only_sender_ = senders_.size() == 1 ? &sender : nullptr;
  send_queued();
}

void call_table::detach(call_sender& sender, const error& cause) {
  for (pending_call& call : queued_)
    if (call.via && sender_of(*call.via) == &sender)
      fail(call, cause);
  std::erase(senders_, &sender);
  only_sender_ = senders_.size() == 1 ? senders_.front() : nullptr;
}

call_sender* call_table::sender_of(const connection& link) const noexcept {
  const auto found = std::ranges::find(senders_, access::channel(link).get(),
                                       [](const call_sender* each) { return &each->link(); });
  return found != senders_.end() ? *found : nullptr;
}

/// As `call_sender::send`, by the connection that has the fewest calls in flight, and room for one.
bool call_table::offer(pending_call& call) {
  if (call.via) {
    if (call_sender* chosen = sender_of(*call.via))
      return chosen->send(call);
    fail(call, {errc::closed, "call_options::via names no open connection of this client"});
    return true;
  }
  if (only_sender_ != nullptr)
    return only_sender_->send(call);
  std::ranges::sort(senders_, {}, &call_sender::credits_in_use);
  const auto has_credit = [&call](const call_sender* each) { return each->has_credit_for(call); };
  // Where none has a credit, each is asked all the same, so that it sees whether one can come back.
  const bool all_are_full = std::ranges::none_of(senders_, has_credit);
  return std::ranges::any_of(senders_, [&](call_sender* each) {
    return (all_are_full || has_credit(each)) && each->send(call);
  });
}

[[gnu::noinline]] void call_table::enqueue(pending_call& call, bool was_offered) noexcept {
  if (call.urgent)
    queued_.push_front(call);
  else
    queued_.push_back(call);
  if (!was_offered)
    send_queued();
}

/// Its callers may be halfway through another call's step, which an exception must not cut short.
[[gnu::noinline]] void call_table::offer_queue() noexcept {
  loop_->guard([this] {
    for (pending_call& call : queued_)
      if (!offer(call) && !call.via) // One that waits for its own connection holds up no other.
        break;
  });
}

bool call_table::fail_if_duplicate(pending_call& call) {
  if (by_xid_.find(call.xid) == nullptr) [[likely]]
    return false;
  fail_duplicate(call);
  return true;
}

[[gnu::noinline]] void call_table::fail_duplicate(pending_call& call) {
  fail(call, {errc::duplicate_xid, "another call with this XID still awaits its reply"});
}

[[gnu::noinline]] void call_table::fail_early_callback(pending_call& call) {
  fail(call, {errc::no_backchannel, "the client has not called yet, so it cannot be ready"});
}

void call_table::mark_sent(pending_call& call, call_sender& sender) noexcept {
  by_xid_.insert(call);
  call.sender = &sender;
  call.state = call_state::awaiting_reply;
  if (call.times_sent++ != 0) [[unlikely]]
    loop_->count(stat::calls_repeated);
  loop_->count(stat::calls_sent);
}

std::size_t call_table::queued_pool_bytes(pending_call& first) {
  std::unordered_set<const region*> blocks;
  std::size_t bytes = 0;
  const auto add = [&](const buffer& held) {
    const region* owner = access::owner(held);
    if (owner != nullptr && owner->from == region::origin::pool && blocks.insert(owner).second)
      bytes += owner->bytes.size();
  };
  const auto add_call = [&](pending_call& call) {
    for (const message_body::part& each : body_of(call.body).parts)
      add(each.bytes);
    std::ranges::for_each(call.result_memory, add);
  };
  add_call(first);
  for (pending_call& call : queued_)
    add_call(call);
  return bytes;
}

void call_table::repeat_or_fail(intrusive_list<pending_call>& unanswered, const error& cause) {
  for (pending_call& call : unanswered)
    if (!call.repeatable || call.via || call.times_sent > max_repeats_)
      fail(call, cause);
  while (!unanswered.empty()) {
    unanswered.back().state = call_state::queued;
    queued_.push_front(unanswered.back());
  }
  send_queued();
}

// Completing.

/// The handler runs where it lies, so the entry becomes a spare only afterwards.
void call_table::complete(pending_call& call) {
  call.unlink();
  call.state = call_state::finished; // Letting a buffer go can run code that cancels the call.
  if (call.failure) [[unlikely]]
    describe_failure(call);
  loop_->count(call.failure ? stat::calls_failed : stat::replies_received);
  call.body = {};
  if (call.has_bounds)
    call.forget_bounds();
  reply answer = std::move(call.answer);
  if (call.on_reply) [[likely]]
    loop_->guard([&] { call.on_reply(call.failure, std::move(answer)); });
  call.on_reply.reset();
  if (call.failure) [[unlikely]]
    call.failure = {};
  call.state = call_state::spare;
  call.next = std::exchange(spare_, &call);
}

/// ERR_VERS shows that the server did not run the call that it answers.
[[gnu::noinline]] void call_table::describe_failure(pending_call& call) {
  call.answer = {};
  if (call.times_sent > (call.failure == errc::peer_version ? 1U : 0U))
    call.failure = {static_cast<errc>(call.failure.code().value()),
                    call.failure.detail() + "; the call may have run", true};
}

[[gnu::noinline]] void call_table::complete_later(pending_call& call) {
  call.state = call_state::finished;
  finished_.push_back(call);
  // A handler that retries a call which fails at once would otherwise keep the pass from ending.
  if (!running_handlers_)
    due_handlers_.schedule();
  else if (due_handlers_retry_.expiry() == never)
    due_handlers_retry_.set(loop_->now() + deadline_granularity);
}

void call_table::fail(pending_call& call, const error& cause) {
  call.failure = cause;
  complete_later(call);
}

void call_table::fail_queued(const error& cause) {
  while (!queued_.empty())
    fail(queued_.front(), cause);
}

void call_table::run_due_handlers() {
  intrusive_list<pending_call> due;
  while (!finished_.empty())
    due.push_back(finished_.front());
  running_handlers_ = true;
  while (!due.empty())
    complete(due.front());
  running_handlers_ = false;
}

// Deadlines and cancelling.

void call_table::cancel(call_id id) {
  const std::size_t index = static_cast<std::uint64_t>(id) % call_index_limit;
  if (index >= calls_.size() || calls_[index].id != id)
    return;
  give_up(calls_[index], errc::cancelled);
  send_queued();
}

std::string call_table::obstacle_to(const pending_call& queued) const {
  const call_sender* any = senders_.empty() ? nullptr : senders_.front();
  const call_sender* sender = queued.via ? sender_of(*queued.via) : any;
  return sender != nullptr ? sender->obstacle_to(queued) : "a connection";
}

void call_table::give_up(pending_call& call, errc why) {
  if (call.state == call_state::queued)
    fail(call, given_up(why, obstacle_to(call)));
  else if (call.state == call_state::awaiting_reply || call.state == call_state::revoking)
    call.sender->give_up(call, why);
}

[[gnu::noinline]] void call_table::start_clock(pending_call& call) {
  call.started = loop_->now();
  expire_by(after(call.started, call.timeout));
}

void call_table::set_new_deadlines() {
  const time_point now = loop_->now();
  auto shortest = std::chrono::nanoseconds::max();
  for (pending_call* call : without_deadline_) { // One that has ended meanwhile takes no harm.
    call->started = now;
    shortest = std::min(shortest, call->timeout);
  }
  without_deadline_.clear();
  expire_by(after(now, shortest));
}

void call_table::expire_by(time_point deadline) {
  if (deadline < deadlines_.expiry())
    deadlines_.set(deadline);
}

void call_table::expire_calls() {
  const time_point now = loop_->now();
  time_point next = never;
  for (pending_call& call : calls_) {
    if (call.state == call_state::spare)
      continue;
    const time_point deadline = after(call.started, call.timeout);
    if (deadline <= now)
      give_up(call, errc::timed_out);
    else
      next = std::min(next, deadline);
  }
  deadlines_.set(std::max(next, now + deadline_granularity));
  send_queued();
}

} // namespace rpcrdma::detail
