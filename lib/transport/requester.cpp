// SPDX-License-Identifier: BSD-3-Clause
#include "transport/requester.hpp"

#include "transport/channel.hpp"
#include "transport/limits.hpp"

#include <fmt/core.h>

#include <stdexcept>
#include <unordered_set>

namespace rpcrdma::detail {
namespace {

/// A `call_id` is a count of uses above an index.
constexpr std::uint64_t call_index_limit = std::uint64_t{1} << 24U;

/// Deadlines this close together expire together, so that many of them cost few searches.
constexpr std::chrono::milliseconds deadline_granularity{1};

const error no_error;
/// Of an RDMA_MSG with no chunks, once its XID and credits have been dealt with.
const wire::header plain_header;

error transport_error(const wire::header& header) {
  if (header.error == wire::error_kind::version)
    return {errc::peer_version,
            fmt::format("the peer answered ERR_VERS: it speaks RPC-over-RDMA versions {} to {}",
                        header.low_version, header.high_version)};
  return {errc::peer_chunk, "the peer answered ERR_CHUNK: it could not use the call's chunks, or "
                            "the reply did not fit them"};
}

} // namespace

requester::requester(event_loop& loop, const connection_options& options, requester_rules rules)
    : loop_(&loop), options_(&options), rules_(rules), held_(loop.memory()),
      by_xid_(rules.reverse ? options.backchannel_credits : options.credits),
      dating_(loop, [this] { date_calls(); }), deadlines_(loop, [this] { expire_calls(); }),
      delivery_(loop, [this] { deliver_finished(); }),
      late_delivery_(loop, [this] { deliver_finished(); }) {}

[[gnu::noinline]] void requester::add_spare() {
  if (calls_.size() == call_index_limit)
    throw std::length_error("too many calls are waiting");
  pending_call& added = calls_.emplace_back();
  added.owner = this;
  added.id = call_id{calls_.size() - 1};
  spare_ = &added;
}

pending_call& requester::new_call() {
  if (spare_ == nullptr) [[unlikely]]
    add_spare();
  pending_call& call = *std::exchange(spare_, spare_->next);
  call.id = call_id{static_cast<std::uint64_t>(call.id) + call_index_limit};
  call.times_sent = 0;
  call.deadline = never;
  return call;
}

/// The call is on no list.
void requester::recycle(pending_call& call) noexcept {
  call.state = call_state::spare;
  call.next = std::exchange(spare_, &call);
}

call_id requester::submit(message&& call, const call_options& options, reply_handler&& on_reply) {
  pending_call& added = new_call();
  access::body(added.body) = std::exchange(access::body(call), nullptr);
  added.repeatable = options.repeatable;
  added.urgent = options.urgent;
  if (loop_->in_pass()) [[likely]]
    undated_.push_back(&added); // It can throw, so it precedes the Send.
  if (added.survey(options, *options_)) [[likely]] {
    if (can_leave_now(added)) [[likely]]
      post_inline(added);
    else
      enqueue(added);
  } else {
    fail(added, added.failure);
  }
  time_out_after(added, options.timeout);
  // Last, since the caller has only just written it, and reading it sooner would stall.
  added.on_reply = std::move(on_reply);
  return added.id;
}

/// The calls of one pass share one reading of the clock, which is taken after they have left.
void requester::time_out_after(pending_call& call, std::chrono::nanoseconds timeout) {
  if (loop_->in_pass()) [[likely]] {
    call.timeout = timeout;
    dating_.schedule();
  } else {
    set_deadline(call, after(loop_->now(), timeout));
  }
}

void requester::set_deadline(pending_call& call, time_point when) {
  call.deadline = when;
  if (when < deadlines_.expiry())
    deadlines_.set(when);
}

[[gnu::noinline]] void requester::date_calls() {
  const time_point now = loop_->now();
  for (pending_call* call : undated_) // One that has ended meanwhile takes no harm.
    set_deadline(*call, after(now, call->timeout));
  undated_.clear();
}

[[gnu::noinline]] void requester::enqueue(pending_call& call) {
  call.state = call_state::queued;
  if (call.urgent)
    queued_.push_front(call);
  else
    queued_.push_back(call);
  pump();
}

// Sending.

bool requester::has_credit_for(const pending_call& call) const noexcept {
  const bool holds_back = rules_.reserve_credit && !call.urgent && granted_ > 1;
  return in_flight_ + (holds_back ? 1U : 0U) < granted_;
}

bool requester::can_leave_now(const pending_call& call) noexcept {
  // That limit is 0 for callbacks, and with no connection.
  if (access::body(call.body)->size > longest_inline_ || !queued_.empty() || !via_->is_open())
    return false;
  const bool reply_fits =
      !call.surveyed || (call.result_sizes.empty() &&
                         wire::min_header_size + call.max_reply <= via_->info().receive_threshold);
  return has_credit_for(call) && reply_fits && by_xid_.find(call.xid) == nullptr;
}

/// Its callers are halfway through another call's step, which an exception must not cut short.
void requester::pump() noexcept {
  if (!queued_.empty())
    loop_->guard([this] {
      if (!send_queued(false))
        wait_for_memory();
    });
}

bool requester::retry() { return send_queued(true); }

[[gnu::noinline]] void requester::wait_for_memory() {
  if (!is_linked())
    loop_->count(stat::memory_waits);
  loop_->wait_for_memory(*this);
}

[[gnu::noinline]] bool requester::send_queued(bool has_turn) {
  while (!queued_.empty() && via_ != nullptr && via_->is_open()) {
    pending_call& call = queued_.front();
    if (!has_credit_for(call)) {
      if (abandoned_ == in_flight_)
        recover_credits();
      break;
    }
    if (by_xid_.find(call.xid) != nullptr) {
      fail(call, {errc::duplicate_xid, "another call with this XID still awaits its reply"});
      continue;
    }

    const connection_info& link = via_->info();
    const call_shape shape = call.shape();
    const chunk_plan plan = plan_chunks(shape, {link.send_threshold, link.receive_threshold,
                                                max_message(*options_), rules_.any_layout});
    if (plan.is_inline() || rules_.reverse) {
      send_inline(call);
      continue;
    }
    const bool registered = via_->queues().properties().pins_memory;
    if (!held_.admits(chunk_bytes(shape, plan), loop_->memory().payload_limit(registered))) {
      loop_->count(stat::memory_waits);
      break; // It goes on when one of its own calls ends.
    }
    if (!std::exchange(has_turn, false) && loop_->has_memory_waiters()) {
      wait_for_memory();
      break;
    }
    if (!send_with_chunks(call, shape, plan))
      return false;
  }
  return true;
}

/// Credits return only in replies, and the calls that hold them all may never get one.
void requester::recover_credits() {
  if (rules_.reverse)
    fail_queued({errc::no_backchannel, "the client has not answered earlier callbacks"});
  else
    via_->fail({errc::closed, "calls that were given up hold every credit"});
}

void requester::send_inline(pending_call& call) {
  const message_body& stream = body_of(call.body);
  const std::size_t size = wire::min_header_size + stream.size;
  if (rules_.reverse && !via_->has_heard_from_peer()) {
    fail(call, {errc::no_backchannel, "the client has not called yet, so it cannot be ready"});
  } else if (size > via_->info().send_threshold) {
    fail(call,
         {errc::too_large, fmt::format("a callback has to fit inline, in {} bytes, and this is {}",
                                       via_->info().send_threshold, size)});
  } else {
    post_inline(call);
  }
}

void requester::post_inline(pending_call& call) {
  const message_body& stream = *access::body(call.body);
  std::byte* to = via_->queues().send(wire::min_header_size + stream.size, fabric::no_key, nullptr);
  stream.copy_all(
      to + wire::encode(wire::message_header{call.xid, asked_}, {to, wire::min_header_size}));
  note_sent(call, false);
  if (!call.repeatable && !call.surveyed && stream.is_self_contained())
    used_body_ = std::move(call.body);
}

[[gnu::cold, gnu::noinline]] std::size_t requester::queued_pool_bytes() {
  std::unordered_set<const region*> blocks;
  std::size_t bytes = 0;
  const auto add = [&](const buffer& held) {
    const region* owner = access::owner(held);
    if (owner != nullptr && owner->from == region::origin::pool && blocks.insert(owner).second)
      bytes += owner->bytes.size();
  };
  for (pending_call& call : queued_) {
    for (const message_body::part& each : body_of(call.body).parts)
      add(each.bytes);
    std::ranges::for_each(call.result_memory, add);
  }
  return bytes;
}

bool requester::send_with_chunks(pending_call& call, const call_shape& shape,
                                 const chunk_plan& plan) {
  fabric::queue_pair& queues = via_->queues();
  memory& pool = loop_->memory();
  error refusal = call.chunks.prepare(queues, *loop_, shape, plan, call.result_memory);
  // What queued calls hold comes back only if one of them leaves, so that is not waited for.
  const std::size_t stuck =
      refusal == errc::no_memory && !pool.has_holders() ? queued_pool_bytes() : 0;
  if (stuck != 0)
    refusal = call.chunks.prepare(queues, *loop_, shape, plan, call.result_memory, true);
  if (refusal) {
    if (refusal == errc::no_memory && (stuck == 0 || stuck < pool.bytes_in_use()) &&
        pool.is_worth_waiting(call.chunks.demand(), queues.properties().pins_memory))
      return false;
    fail(call, refusal);
    return true;
  }
  call.chunks.send(queues, *loop_, *shape.call, plan, {call.xid, asked_});
  held_.add(call.chunks.demand());
  note_sent(call, true);
  return true;
}

void requester::note_sent(pending_call& call, bool with_chunks) {
  call.sent_chunks = with_chunks;
  loop_->count(stat::calls_sent);
  if (call.times_sent++ != 0)
    loop_->count(stat::calls_repeated);
  call.state = call_state::awaiting_reply;
  sent_.push_back(call);
  by_xid_.insert(call);
  ++in_flight_;
}

// Receiving.

/// The call that a reply answers, if any, with its credit returned.
pending_call* requester::claim(std::uint32_t xid, std::uint32_t granted) {
  pending_call* call = by_xid_.take(xid);
  if (call == nullptr) [[unlikely]] {
    via_->ignore(xid, "no call awaits it");
    return nullptr;
  }
  --in_flight_;
  answered_ = true;
  if (granted != granted_) [[unlikely]] {
    granted_ = std::clamp(granted, 1U, asked_);
    if (!rules_.reverse)
      via_->publish_credits(granted_);
  }
  return call;
}

[[gnu::flatten, gnu::noinline]] void
requester::on_plain_success(std::uint32_t xid, std::uint32_t granted,
                            std::span<const std::byte> payload) {
  pending_call* call = claim(xid, granted);
  if (call == nullptr)
    return;
  if (call->state == call_state::abandoned || call->sent_chunks) [[unlikely]] {
    take_reply(*call, plain_header, payload);
    return;
  }
  reply answer;
  message_body*& stream = access::body(answer.body());
  stream = std::exchange(access::body(used_body_), nullptr);
  if (stream == nullptr || !stream->overwrite(payload)) [[unlikely]] {
    answer = {};
    body_of(answer.body()).append(payload);
  }
  call->state = call_state::finished;
  pump();
  complete(*call, std::move(answer));
}

[[gnu::noinline]] void requester::on_reply(const wire::header& header,
                                           std::span<const std::byte> payload) {
  if (pending_call* call = claim(header.xid, header.credits))
    take_reply(*call, header, payload);
}

[[gnu::noinline]] void requester::take_reply(pending_call& call, const wire::header& header,
                                             std::span<const std::byte> payload) {
  if (call.state == call_state::abandoned) {
    --abandoned_;
    call.unlink();
    recycle(call);
    pump();
    return;
  }
  if (header.proc == wire::procedure::error)
    call.failure = transport_error(header);
  else if ((header.proc == wire::procedure::nomsg || !header.writes.empty()) &&
           !call.chunks.accept(header))
    call.failure = {errc::bad_reply, "the reply's chunks are not those that the call offered"};
  else if (header.proc == wire::procedure::msg)
    body_of(call.answer.body()).append(payload);

  call.state = call_state::revoking;
  call.revokes_pending = call.chunks.revoke(via_->queues(), call);
  if (call.revokes_pending == 0)
    on_keys_dead(call);
  else
    pump();
}

void pending_call::on_complete() {
  if (--revokes_pending == 0)
    owner->on_keys_dead(*this);
}

void requester::on_keys_dead(pending_call& call) {
  conclude(call);
  pump();
  complete(call);
}

/// Settles the outcome of an answered call. Its chunks are read only now that they cannot change.
void requester::conclude(pending_call& call) {
  if (!call.failure)
    if (error fault = call.assemble_reply(*loop_, options_->binding.get()))
      call.failure = std::move(fault);
  if (!call.chunks.empty()) {
    call.chunks.clear();
    held_.remove(call.chunks.demand());
  }
  call.state = call_state::finished;
}

// Completing.

[[gnu::cold, gnu::noinline]] void requester::fail(pending_call& call, const error& cause) {
  call.failure = cause;
  call.state = call_state::finished;
  finished_.push_back(call);
  // A handler that retries a call which fails at once would otherwise keep the pass from ending.
  if (!delivering_)
    delivery_.schedule();
  else if (late_delivery_.expiry() == never)
    late_delivery_.set(loop_->now() + deadline_granularity);
}

[[gnu::cold, gnu::noinline]] void requester::fail_queued(const error& cause) {
  while (!queued_.empty())
    fail(queued_.front(), cause);
}

void requester::deliver_finished() {
  intrusive_list<pending_call> due;
  while (!finished_.empty())
    due.push_back(finished_.front());
  delivering_ = true;
  while (!due.empty())
    complete(due.front());
  delivering_ = false;
}

void requester::complete(pending_call& call) {
  if (call.failure)
    complete_failed(call);
  else
    complete(call, reply(std::move(call.answer)));
}

/// The handler runs where it lies, so the call is recycled only afterwards. Unlinking it first
/// touches the next call in time for its reply.
void requester::complete(pending_call& call, reply&& answer) {
  call.unlink();
  loop_->count(stat::replies_received);
  call.drop_memory();
  if (call.on_reply) [[likely]]
    loop_->guard([&] { call.on_reply(no_error, std::move(answer)); });
  call.on_reply.reset();
  recycle(call);
}

[[gnu::cold, gnu::noinline]] void requester::complete_failed(pending_call& call) {
  reply_handler handler = std::move(call.on_reply);
  const error cause = std::exchange(call.failure, {});
  const bool may_have_run = call.times_sent > (cause == errc::peer_version ? 1U : 0U);
  const error outcome{static_cast<errc>(cause.code().value()),
                      may_have_run ? cause.detail() + "; the call may have run" : cause.detail(),
                      may_have_run};
  call.unlink();
  call.answer = {};
  call.drop_memory();
  loop_->count(stat::calls_failed);
  recycle(call);
  if (handler)
    loop_->guard([&] { handler(outcome, {}); });
}

// Giving up.

void requester::cancel(call_id id) {
  const std::size_t index = static_cast<std::uint64_t>(id) % call_index_limit;
  if (index >= calls_.size() || calls_[index].id != id)
    return;
  give_up(calls_[index], errc::cancelled);
  pump();
}

void requester::expire_calls() {
  const time_point now = loop_->now();
  time_point next = never;
  // Giving up may add a stand-in, which an iterator would not survive.
  // NOLINTNEXTLINE(modernize-loop-convert)
  for (std::size_t index = 0, count = calls_.size(); index < count; ++index) {
    pending_call& call = calls_[index];
    if (call.state == call_state::spare)
      continue;
    if (call.deadline <= now)
      give_up(call, errc::timed_out);
    else
      next = std::min(next, call.deadline);
  }
  deadlines_.set(std::max(next, now + deadline_granularity));
  pump();
}

std::string requester::obstacle_to(const pending_call& queued) const {
  if (via_ == nullptr)
    return "a connection";
  if (!has_credit_for(queued))
    return "a credit";
  return "memory: " + loop_->memory().describe_limit(via_->queues().properties().pins_memory);
}

void requester::give_up(pending_call& call, errc why) {
  const auto cause = [&](std::string_view doing) {
    return error(why, fmt::format("the call {} while it waited for {}",
                                  why == errc::cancelled ? "was cancelled" : "timed out", doing));
  };

  if (call.state == call_state::queued) {
    fail(call, cause(obstacle_to(call)));
  } else if (call.state == call_state::awaiting_reply && call.chunks.empty()) {
    pending_call& stand_in = new_call();
    stand_in.xid = call.xid;
    stand_in.state = call_state::abandoned;
    by_xid_.take(call.xid);
    by_xid_.insert(stand_in);
    sent_.push_back(stand_in);
    ++abandoned_;
    fail(call, cause("a reply from " + via_->info().peer.to_string()));
  } else if (call.state == call_state::awaiting_reply) {
    // Revoking is no fence: a transfer may be under way, and LOCAL_INV could race with the peer's
    // Send with Invalidate. Only the end of the connection is.
    call.failure = cause("a reply from " + via_->info().peer.to_string());
    call.state = call_state::fencing;
    via_->fail({errc::closed, "a call with chunks was given up"});
  } else if (call.state == call_state::revoking && why == errc::timed_out) {
    via_->fail({errc::timed_out, "a key was not invalidated in time"});
  }
}

// Connections.

void requester::attach(channel& via, std::uint32_t credits) {
  via_ = &via;
  longest_inline_ = rules_.reverse ? 0 : via.info().send_threshold - wire::min_header_size;
  asked_ = credits;
  granted_ = 1; // Until the first reply: RFC 8166, section 3.3.3.
  answered_ = false;
  pump();
}

void requester::detach(const error& cause) {
  via_ = nullptr;
  longest_inline_ = 0;
  unlink();
  by_xid_.clear();

  intrusive_list<pending_call> again;
  while (!sent_.empty()) {
    pending_call& call = sent_.pop_front();
    if (call.state == call_state::revoking)
      conclude(call);
    call.chunks.clear();

    if (call.state == call_state::abandoned) {
      recycle(call);
    } else if (call.state != call_state::awaiting_reply) {
      fail(call, call.failure); // It has its outcome, good or bad.
    } else if (call.repeatable && call.times_sent <= rules_.max_repeats) {
      call.state = call_state::queued;
      again.push_back(call);
    } else {
      fail(call, cause);
    }
  }
  while (!again.empty())
    queued_.push_front(again.back());
  in_flight_ = abandoned_ = 0;
  held_.remove(held_.bytes());
}

} // namespace rpcrdma::detail
