// SPDX-License-Identifier: BSD-3-Clause
#include "transport/requester.hpp"

#include "transport/limits.hpp"
#include "transport/rdma_channel.hpp"
#include "wire/plain.hpp"

#include <fmt/format.h>

namespace rpcrdma::detail {
namespace {

/// How long the reply to an orphan may take before an idle connection is closed to end it.
constexpr std::chrono::seconds orphan_patience{60};
constexpr std::chrono::seconds orphan_check_interval{3};

error transport_error(const wire::header& header) {
  if (header.error == wire::error_kind::version)
    return {errc::peer_version,
            fmt::format("the peer answered ERR_VERS: it speaks RPC-over-RDMA versions {} to {}",
                        header.low_version, header.high_version)};
  return {errc::peer_chunk, "the peer answered ERR_CHUNK: it could not use the call's chunks, or "
                            "the reply did not fit them"};
}

} // namespace

requester::requester(rdma_channel& via, call_table& calls, sender_rules rules,
                     std::uint32_t credits)
    : via_(&via), calls_(&calls), rules_(rules), asked_(credits),
      orphan_timer_(via.loop(), [this] { check_orphans(); }) {
  if (!rules.reverse)
    via.publish_credits(granted_);
}

// Credits: RFC 8166, section 3.3.

/// Credits return only in replies. If calls that were given up hold them all, none may ever come.
[[gnu::noinline]] bool requester::wait_for_credit(pending_call& call) {
  calls_->count_credit_wait(call);
  if (awaits_wanted_reply())
    return false;
  if (rules_.reverse)
    calls_->fail(call, {errc::no_backchannel, "the client has not answered earlier callbacks"});
  else
    via_->fail({errc::closed, "calls that were given up hold every credit"});
  return rules_.reverse;
}

void requester::take_credit(pending_call& call) {
  calls_->mark_sent(call, *this);
  ++in_flight_;
  sent_.push_back(call);
}

void requester::return_credit(std::uint32_t granted) {
  --in_flight_;
  via_->note_answer();
  silent_since_orphan_ = false;
  if (granted != granted_) [[unlikely]] {
    granted_ = std::clamp(granted, 1U, asked_);
    if (!rules_.reverse)
      via_->publish_credits(granted_);
  }
}

// Sending.

const channel& requester::link() const noexcept { return *via_; }

[[gnu::flatten]] call_id requester::submit(message&& call, const call_options& options,
                                           reply_handler&& on_reply) {
  return calls_->submit_to([this](pending_call& added) { return send(added); }, std::move(call),
                           options, std::move(on_reply));
}

bool requester::send(pending_call& call) {
  if (!via_->is_open())
    return false;
  if (!has_credit_for(call))
    return wait_for_credit(call);
  if (calls_->fail_if_duplicate(call))
    return true;
  if (orphan_bytes_ != 0 && clashes_with_abandoned(call, false)) [[unlikely]]
    return false;

  if (rules_.reverse)
    send_callback(call);
  else if (is_plainly_inline(call)) [[likely]]
    send_inline(call);
  else
    return send_as_planned(call);
  return true;
}

/// Spares most small calls the planner, which would come to the same answer.
bool requester::is_plainly_inline(const pending_call& call) const noexcept {
  const connection_info& link = via_->info();
  return wire::min_header_size + access::body(call.body)->size <= link.send_threshold &&
         (!call.has_bounds || (call.result_sizes.empty() &&
                               wire::min_header_size + call.max_reply <= link.receive_threshold));
}

void requester::send_inline(pending_call& call) {
  take_credit(call);
  const message_body& stream = *access::body(call.body);
  std::byte* to = via_->queues().send(wire::min_header_size + stream.size, fabric::no_key, nullptr);
  stream.copy_all(wire::store_plain_header(to, call.xid, asked_));
}

[[gnu::noinline]] void requester::send_callback(pending_call& call) {
  const std::size_t size = wire::min_header_size + call.body.size();
  if (!via_->was_called())
    calls_->fail_early_callback(call);
  else if (size > via_->info().send_threshold)
    calls_->fail(call, {errc::too_large,
                        fmt::format("a callback has to fit inline, in {} bytes, and this is {}",
                                    via_->info().send_threshold, size)});
  else
    send_inline(call);
}

[[gnu::flatten, gnu::noinline]] bool requester::send_as_planned(pending_call& call) {
  const connection_info& link = via_->info();
  const call_shape shape = call.shape();
  const chunk_plan plan = plan_chunks(shape, {link.send_threshold, link.receive_threshold,
                                              max_message(via_->options()), rules_.any_layout});
  if (plan.is_inline()) {
    send_inline(call);
    return true;
  }
  if (clashes_with_abandoned(call, true))
    return false;

  event_loop& loop = via_->loop();
  const bool registered = via_->queues().properties().pins_memory;
  if (!calls_->share().admits(chunk_bytes(shape, plan), loop.memory().payload_limit(registered))) {
    loop.count(stat::memory_waits);
    if (orphan_bytes_ != 0 && has_only_abandoned_calls())
      via_->fail(
          {errc::closed, "calls that were given up hold the memory that the next one needs"});
    return false; // It goes on when one of this client's calls ends.
  }
  const bool had_turn = std::exchange(has_pool_turn_, false);
  if (!had_turn && loop.has_memory_waiters()) {
    wait_for_pool();
    return false;
  }
  if (send_with_chunks(call, shape, plan))
    return true;
  if (had_turn)
    pool_refused_ = true;
  else
    wait_for_pool();
  return false;
}

/// A call stays on `sent_` while its keys are revoked, and for a moment as it completes.
bool requester::has_only_abandoned_calls() {
  for (const pending_call& call : sent_)
    if (call.chunks != nullptr)
      return false;
  return !awaits_wanted_reply();
}

/// The late reply to an earlier call with this XID would pass for this one's. If either has chunks,
/// keys would then be ended while they are in use. So the connection has to go.
[[gnu::noinline]] bool requester::clashes_with_abandoned(const pending_call& call,
                                                         bool has_chunks) {
  const bool clashes = std::ranges::any_of(abandoned_, [&](const abandoned_call& each) {
    return each.xid == call.xid && (has_chunks || each.orphan != nullptr);
  });
  if (clashes)
    via_->fail({errc::closed,
                "a call has the XID of one that was given up, and one of the two has chunks"});
  return clashes;
}

/// False if the call has to wait for the pool.
bool requester::send_with_chunks(pending_call& call, const call_shape& shape,
                                 const chunk_plan& plan) {
  if (spare_chunks_ == nullptr) {
    spare_chunks_ = &all_chunks_.emplace_front();
    spare_chunks_->owner = this;
  }
  call_chunks& chunks = spare_chunks_->memory;
  fabric::queue_pair& queues = via_->queues();
  event_loop& loop = via_->loop();
  memory& pool = loop.memory();

  error refusal = chunks.prepare(queues, loop, shape, plan, call.result_memory);
  // If no transfer is under way and the queued calls hold the pool, nothing will come back to it
  // until one of them leaves. So this one borrows from the reserve instead of waiting.
  const std::size_t stuck =
      refusal == errc::no_memory && !pool.has_holders() ? calls_->queued_pool_bytes(call) : 0;
  if (stuck != 0)
    refusal = chunks.prepare(queues, loop, shape, plan, call.result_memory, true);
  if (refusal) {
    if (refusal == errc::no_memory && (stuck == 0 || stuck < pool.bytes_in_use()) &&
        pool.is_worth_waiting(chunks.demand(), queues.properties().pins_memory))
      return false;
    calls_->fail(call, refusal);
    return true;
  }

  call.chunks = std::exchange(spare_chunks_, spare_chunks_->next_spare);
  call.chunks->call = &call;
  calls_->share().add(chunks.demand());
  take_credit(call);
  chunks.send(queues, loop, *shape.call, plan, {call.xid, asked_});
  return true;
}

void requester::wait_for_pool() {
  if (!is_linked())
    via_->loop().count(stat::memory_waits);
  via_->loop().wait_for_memory(*this);
}

bool requester::retry() {
  has_pool_turn_ = true;
  calls_->send_queued();
  has_pool_turn_ = false;
  return !std::exchange(pool_refused_, false);
}

// Receiving.

void requester::on_reply(const wire::header& header, std::span<const std::byte> payload) {
  const bool has_stream = header.proc == wire::procedure::msg;
  const bool is_plain = has_stream && header.writes.empty();
  pending_call* call = calls_->take_by_xid(header.xid, *this);
  if (call == nullptr) [[unlikely]] {
    on_unmatched_reply(header);
    return;
  }
  return_credit(header.credits);
  if (is_plain && call->chunks == nullptr && call->is_plain_reply(payload)) [[likely]] {
    calls_->send_queued();
    call->take_plain_reply(payload);
    calls_->complete(*call);
    return;
  }
  if (!is_plain)
    check_header(*call, header);
  take_reply(*call, has_stream ? payload : payload.first(0));
}

[[gnu::flatten, gnu::noinline]] void requester::take_reply(pending_call& call,
                                                           std::span<const std::byte> payload) {
  append(call.answer.body(), payload);
  if (call.chunks != nullptr)
    revoke_keys(call);
  else
    finish(call);
}

void requester::revoke_keys(pending_call& call) {
  call.state = call_state::revoking;
  exposed_chunks& chunks = *call.chunks;
  chunks.live_keys = chunks.memory.revoke(via_->queues(), chunks);
  if (chunks.live_keys == 0)
    finish(call);
  else
    calls_->send_queued(); // The credit is free already.
}

[[gnu::noinline]] void requester::on_unmatched_reply(const wire::header& header) {
  const auto abandoned = std::ranges::find(abandoned_, header.xid, &abandoned_call::xid);
  if (abandoned == abandoned_.end()) {
    via_->ignore(header.xid, "no call awaits it");
    return;
  }
  exposed_chunks* chunks = abandoned->orphan;
  abandoned_.erase(abandoned);
  return_credit(header.credits);
  if (chunks != nullptr) {
    chunks->live_keys = chunks->memory.revoke(via_->queues(), *chunks);
    if (chunks->live_keys == 0)
      release_orphan(*chunks);
  }
  calls_->send_queued();
}

/// For RDMA_ERROR, and for a reply that returns chunks.
void requester::check_header(pending_call& call, const wire::header& header) {
  if (header.proc == wire::procedure::error)
    call.failure = transport_error(header);
  else if (call.chunks == nullptr || !call.chunks->memory.accept(header))
    call.failure = {errc::bad_reply, "the reply's chunks are not those that the call offered"};
}

void exposed_chunks::on_complete() {
  if (--live_keys != 0)
    return;
  if (call != nullptr) {
    owner->finish(*call);
  } else {
    owner->release_orphan(*this);
    owner->calls_->send_queued();
  }
}

/// The call has been answered, and its keys are dead.
void requester::finish(pending_call& call) {
  assemble_reply(call);
  calls_->send_queued();
  calls_->complete(call);
}

void requester::assemble_reply(pending_call& call) {
  if (call.chunks != nullptr) {
    if (!call.failure)
      call.chunks->memory.hand_over(via_->loop(), body_of(call.answer.body()));
    release_chunks(*std::exchange(call.chunks, nullptr));
  }
  if (!call.failure)
    call.check_reply(via_->options().binding.get());
}

void requester::release_chunks(exposed_chunks& chunks) noexcept {
  calls_->share().remove(chunks.memory.demand());
  chunks.memory.clear();
  chunks.next_spare = std::exchange(spare_chunks_, &chunks);
}

// Giving up, and the end of the connection.

std::string requester::obstacle_to(const pending_call& queued) const {
  if (!via_->is_open())
    return "a connection";
  if (!has_credit_for(queued))
    return "a credit";
  return "memory: " + via_->pool().describe_limit(via_->queues().properties().pins_memory);
}

void requester::give_up(pending_call& sent, errc why) {
  if (sent.state == call_state::revoking) { // It has its reply, so cancelling comes too late.
    if (why == errc::timed_out)
      via_->fail({errc::timed_out, "a key was not invalidated in time"});
    return;
  }
  const error cause = given_up(why, "a reply from " + via_->info().peer.to_string());
  calls_->take_by_xid(sent.xid, *this);
  if (sent.chunks == nullptr || may_orphan(sent, why)) {
    abandoned_.push_back({sent.xid, sent.chunks, via_->loop().now()});
    if (sent.chunks != nullptr)
      orphan(sent);
    calls_->fail(sent, cause);
    return;
  }
  // Revoking is no fence: a transfer may be under way, and LOCAL_INV could race with the peer's
  // Send with Invalidate. Only the end of the connection is.
  sent.failure = cause;
  sent.state = call_state::fencing;
  via_->fail({errc::closed, "a call with chunks was given up"});
}

bool requester::may_orphan(const pending_call& sent, errc why) const {
  // A server that lets one call after another time out has hung, and no other call is left to
  // spare.
  if (why == errc::timed_out && silent_since_orphan_ && abandoned_.size() + 1 == in_flight_)
    return false;
  const call_chunks& chunks = sent.chunks->memory;
  const std::size_t most = via_->pool().payload_limit(via_->queues().properties().pins_memory) / 4;
  return (orphan_bytes_ == 0 || orphan_bytes_ + chunks.demand() <= most) &&
         chunks.is_private(*access::body(sent.body), sent.result_memory);
}

void requester::orphan(pending_call& sent) {
  exposed_chunks& chunks = *std::exchange(sent.chunks, nullptr);
  chunks.call = nullptr;
  chunks.storage = std::move(sent.body);
  access::body(chunks.storage)->make_empty(); // It lets go of all but its own storage.
  orphan_bytes_ += chunks.memory.demand();
  silent_since_orphan_ = true;
  if (orphan_timer_.expiry() == never)
    orphan_timer_.set(after(via_->loop().now(), orphan_check_interval));
}

void requester::release_orphan(exposed_chunks& chunks) noexcept {
  orphan_bytes_ -= chunks.memory.demand();
  release_chunks(chunks);
  chunks.storage = {};
}

/// A server may never answer. Closing ends its keys, and costs no call while none is in flight.
void requester::check_orphans() {
  const auto oldest = std::ranges::find_if(
      abandoned_, [](const abandoned_call& each) { return each.orphan != nullptr; });
  if (oldest == abandoned_.end())
    return;
  const time_point now = via_->loop().now();
  if (!awaits_wanted_reply() &&
      (now - oldest->since >= orphan_patience || via_->pool().has_waiters()))
    via_->fail({errc::closed, "a call with chunks was given up, and its reply has not come"});
  else
    orphan_timer_.set(after(now, orphan_check_interval));
}

void requester::close(const error& cause) {
  unlink();
  orphan_timer_.cancel();
  calls_->share().remove(orphan_bytes_);
  calls_->detach(*this, cause);
  intrusive_list<pending_call> unanswered;
  while (!sent_.empty()) {
    pending_call& call = sent_.front();
    if (call.state == call_state::awaiting_reply) {
      calls_->take_by_xid(call.xid, *this);
      if (call.chunks != nullptr)
        release_chunks(*std::exchange(call.chunks, nullptr));
      unanswered.push_back(call);
    } else {
      assemble_reply(call); // It was answered or given up, so it has its outcome.
      calls_->complete_later(call);
    }
  }
  spare_chunks_ = nullptr;
  all_chunks_.clear();
  calls_->repeat_or_fail(unanswered, cause);
}

} // namespace rpcrdma::detail
