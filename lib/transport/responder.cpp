// SPDX-License-Identifier: BSD-3-Clause
#include "transport/responder.hpp"

#include "transport/channel.hpp"
#include "transport/limits.hpp"
#include "transport/placement.hpp"

#include <rpcrdma/request.hpp>

#include <fmt/core.h>

namespace rpcrdma::detail {
namespace {

constexpr unsigned ticks_per_stall = 30;
constexpr unsigned ticks_of_blocking = ticks_per_stall / 10;

std::chrono::milliseconds tick_of(std::chrono::milliseconds stall_timeout) noexcept {
  using std::chrono::milliseconds;
  const auto bounded =
      std::clamp<milliseconds>(stall_timeout, milliseconds(1), std::chrono::years(1));
  return (bounded + milliseconds(ticks_per_stall - 1)) / ticks_per_stall;
}

/// Each Read chunk starts on a page, so that a server can pass it to O_DIRECT.
std::size_t argument_bytes(const chunk_offer& offer) noexcept {
  std::size_t size = 0;
  for (const chunk_offer::chunk& each : offer.reads())
    size += whole_pages(each.length);
  return size;
}

/// Enough for each result in a buffer of its own, or for the whole reply in one.
std::size_t reply_bytes(const exchange& call, std::size_t max_message) noexcept {
  if (!call.offer.has_room())
    return 0;
  std::size_t size = call.reply_room;
  for (const chunk_offer::chunk& each : call.offer.writes())
    size += whole_pages(each.length);
  return std::min(size, max_message + (call.offer.writes().size() * page_size));
}

} // namespace

responder::responder(channel& via, bool reverse, std::chrono::milliseconds stall_timeout)
    : via_(&via), reverse_(reverse), stall_tick_(tick_of(stall_timeout)), reserved_(via.pool()),
      stall_timer_(via.loop(), [this] { check_progress(); }),
      admission_(via.loop(), [this] { admit_waiting(); }) {}

void responder::refuse(const wire::error_header& answer, std::string_view why,
                       fabric::completion* done) {
  wire::error_header granting = answer;
  granting.credits = credits_;
  const std::size_t size = wire::encoded_size(granting);
  wire::encode(granting, {via_->queues().send(size, std::nullopt, done), size});
  via_->loop().count(stat::errors_sent);
  via_->complain(answer.error == wire::error_kind::version ? "sent ERR_VERS for"
                                                           : "sent ERR_CHUNK for",
                 answer.xid, why);
}

[[gnu::cold, gnu::noinline]] void responder::on_overrun() {
  via_->fail({errc::protocol_violation,
              fmt::format("the peer has {} calls in flight, and was granted {} credits",
                          unanswered_ + 1, credits_)});
}

[[gnu::noinline]] exchange& responder::new_exchange() {
  exchange& call = *recycler<exchange>::take();
  access::channel(call.via) = via_->shared_from_this();
  return call;
}

void responder::on_call(const wire::header& header, std::span<const std::byte> payload) {
  // Linux takes a credit back when a signal interrupts a call, so a little overrun is normal.
  if (unanswered_ >= 2 * credits_) {
    on_overrun();
    return;
  }
  ++unanswered_;
  exchange& call = spare_ != nullptr ? *std::exchange(spare_, nullptr) : new_exchange();
  call.xid = header.xid;
  call.state = exchange_state::awaiting_memory;
  active_.push_back(call);
  call.reply_room = via_->info().send_threshold - wire::min_header_size;

  const bool has_stream = header.proc == wire::procedure::msg;
  if (has_stream)
    body_of(call.call).append(payload);
  if (has_stream && header.reads.empty() && header.writes.empty() && !header.reply)
    dispatch(call);
  else
    take_offer(call, header, payload.size());
}

[[gnu::noinline]] void responder::take_offer(exchange& call, const wire::header& header,
                                             std::size_t inline_size) {
  const std::size_t threshold = via_->info().send_threshold;
  const std::size_t longest = max_message(via_->options());
  const char* fault =
      reverse_ ? "callbacks cannot use chunks here" : call.offer.take(header, inline_size, longest);
  if (fault == nullptr && call.offer.echo_size() > threshold)
    fault = "its chunk lists are too long to echo within the inline threshold";
  if (fault != nullptr) {
    reject(call, fault);
    return;
  }
  call.reply_room =
      std::max(threshold - call.offer.echo_size(),
               std::min(call.offer.reply().value_or(chunk_offer::chunk()).length, longest));
  waiting_.push_back(call);
  admit_waiting();
}

// Memory.

void responder::admit_waiting() {
  event_loop& loop = via_->loop();
  while (!waiting_.empty() && !is_linked() && via_->is_open()) {
    const reservation result =
        loop.has_memory_waiters() ? reservation::pool_spent : reserve_first();
    if (result == reservation::settled)
      continue;
    loop.count(stat::memory_waits);
    if (result == reservation::pool_spent)
      loop.wait_for_memory(*this);
    return; // Over its share, it goes on when it releases some.
  }
}

bool responder::retry() {
  if (waiting_.empty() || !via_->is_open())
    return true;
  const reservation result = reserve_first();
  if (result == reservation::settled && !waiting_.empty())
    via_->loop().wait_for_memory(*this);
  return result != reservation::pool_spent;
}

error responder::take_memory(exchange& call, std::size_t arguments, std::size_t reply) {
  memory& pool = via_->pool();
  call.arguments = pool.allocate(arguments);
  if (call.arguments.size() == arguments)
    call.space.block = pool.allocate(reply);

  error refusal;
  if (call.arguments.size() != arguments || call.space.block.size() != reply)
    refusal = {errc::no_memory, pool.describe_limit(false)};
  if (!refusal && arguments != 0)
    refusal = via_->queues().pin_memory(call.arguments, fabric::use::read_sink, call.arguments_pin);
  if (!refusal && reply != 0)
    refusal = via_->queues().pin_memory(call.space.block, fabric::use::local, call.reply_pin);
  if (refusal) {
    call.unpin();
    call.arguments = {};
    call.space = {};
  }
  return refusal;
}

responder::reservation responder::reserve_first() {
  exchange& call = waiting_.front();
  memory& pool = via_->pool();
  const bool registered = via_->queues().properties().pins_memory;
  const std::size_t limit = pool.payload_limit(registered);
  const auto cost = [](std::size_t size) { return size == 0 ? 0 : memory::block_size(size); };

  const std::size_t arguments = argument_bytes(call.offer);
  if (cost(arguments) > limit) {
    reject(call, fmt::format("its {} KiB of Read chunks can never fit: {}", arguments / 1024,
                             pool.describe_limit(registered)));
    return reservation::settled;
  }
  // Peers offer room for the worst case, so a small budget reserves less instead of refusing.
  std::size_t reply = reply_bytes(call, max_message(via_->options()));
  if (const std::size_t left = limit - cost(arguments); cost(reply) > left)
    reply = left * 3 / 4 / page_size * page_size;

  const std::size_t demand = cost(arguments) + cost(reply);
  const std::size_t in_use = pool.bytes_in_use();
  const std::size_t others = in_use - std::min(in_use, reserved_.bytes());
  if (!reserved_.admits(demand, limit - std::min(limit, others)))
    return reservation::over_share;

  if (const error refusal = take_memory(call, arguments, reply)) {
    if (refusal == errc::no_memory && pool.is_worth_waiting(demand, registered))
      return reservation::pool_spent;
    reject(call, refusal.detail());
    return reservation::settled;
  }
  call.reserved = demand;
  reserved_.add(demand);
  active_.push_back(call);
  fetch_arguments(call);
  return reservation::settled;
}

// The call.

void responder::fetch_arguments(exchange& call) {
  std::size_t unread = 0;
  for (const chunk_offer::chunk& each : call.offer.reads())
    unread += each.length;
  if (unread == 0) {
    dispatch(call);
    return;
  }

  start_transfer(call, exchange_state::reading);
  std::size_t offset = 0;
  for (const chunk_offer::chunk& each : call.offer.reads()) {
    for (const wire::segment& segment : call.offer.segments(each)) {
      unread -= segment.length;
      if (segment.length != 0)
        via_->queues().read(call.arguments_pin, offset, segment, unread == 0 ? &call : nullptr);
      offset += segment.length;
    }
    offset = whole_pages(offset);
  }
}

/// Puts the fetched chunks into the stream, and lists them as its items.
void responder::rebuild_call(exchange& call) {
  event_loop& loop = via_->loop();
  message_body& stream = body_of(call.call);
  call.arguments_pin = {};
  std::size_t offset = 0;
  for (const chunk_offer::chunk& each : call.offer.reads()) {
    buffer content = call.arguments.slice(offset, each.length);
    offset += whole_pages(each.length);
    if (each.position == 0) {
      stream.share(std::move(content));
      loop.count(stat::long_calls);
    } else if (each.length != 0) {
      stream.insert(each.position, std::move(content));
      stream.items.push_back({each.position, each.length, false});
      loop.count(stat::read_chunks);
      loop.count(stat::read_chunk_bytes, each.length);
    }
  }
  call.arguments = {};
}

/// RFC 8166, sections 6.1 and 8.2.2.
[[gnu::noinline]] const char* responder::check_chunks(exchange& call) const {
  std::vector<item>& chunks = body_of(call.call).items;
  const binding* rules = via_->options().binding.get();
  const char* fault = nullptr;
  if (!wire::allows_placement(call.header))
    fault = "RPCSEC_GSS protects it, so nothing may be in a Read chunk";
  else if (rules != nullptr && !chunks_are_eligible(*rules, call.header, call.call, chunks))
    fault = "a Read chunk is not an item that may be placed directly";
  chunks.clear();
  return fault;
}

void responder::dispatch(exchange& call) {
  const message_body& stream = body_of(call.call);
  if (stream.size < 4 || stream.word(0) != call.xid) {
    reject(call, "its RPC message is missing, or has another XID");
    return;
  }
  // Only a Read chunk ends the first part early, and none may lie in the RPC header.
  const wire::status decoded = wire::decode(stream.parts.front().bytes.bytes(), call.header);
  if (decoded == wire::status::truncated && !stream.items.empty()) {
    reject(call, "a Read chunk lies in its RPC header");
    return;
  }
  if (decoded != wire::status::ok || stream.size % 4 != 0) { // XDR comes in whole words.
    answer_bad_rpc_header(call, decoded != wire::status::ok ? decoded : wire::status::truncated);
    return;
  }
  if (const char* fault = stream.items.empty() ? nullptr : check_chunks(call)) {
    reject(call, fault);
    return;
  }

  call.state = exchange_state::with_application;
  via_->loop().count(stat::calls_received);
  request handle;
  access::exchange(handle) = &call;
  via_->hand_over(std::move(handle));
}

[[gnu::cold, gnu::noinline]] void responder::reject(exchange& call, std::string_view why) {
  --unanswered_;
  refuse({.xid = call.xid}, why);
  release(call);
}

/// RFC 5531, section 9, and RFC 8166, section 4.5.2.
[[gnu::cold, gnu::noinline]] void responder::answer_bad_rpc_header(exchange& call,
                                                                   wire::status fault) {
  constexpr std::uint32_t rpc_version = 2;
  constexpr std::uint32_t auth_badcred = 1;
  wire::reply_header answer{.xid = call.xid, .accepted = wire::accept_status::garbage_arguments};
  if (fault == wire::status::bad_version) {
    answer.denied = wire::reject_status::rpc_mismatch;
    answer.low = answer.high = rpc_version;
  } else if (fault == wire::status::bad_auth) {
    answer.denied = wire::reject_status::auth_error;
    answer.auth_status = auth_badcred;
  }
  via_->complain("refused the RPC header of", call.xid, wire::describe(fault));
  call.answer = message(answer);
  call.verdict = verdict::reply;
  resume(call);
}

// The reply.

void responder::resume(exchange& call) {
  --unanswered_;
  if (call.verdict == verdict::reply) {
    send_reply(call);
    return;
  }
  if (call.verdict == verdict::drop)
    via_->fail({errc::closed, "a request was dropped without a reply"});
  release(call);
}

void responder::send_reply(exchange& call) {
  const message_body& answer = body_of(call.answer);
  if (!call.offer.empty() || answer.size > call.reply_room) {
    send_chunked_reply(call);
    return;
  }
  const std::size_t size = wire::min_header_size + answer.size;
  std::byte* to = via_->queues().send(size, fabric::no_key, call.on_done ? &call : nullptr);
  answer.copy_all(to + wire::encode(wire::message_header{.xid = call.xid, .credits = credits_},
                                    {to, wire::min_header_size}));
  via_->loop().count(stat::replies_sent);
  if (call.on_done)
    start_transfer(call, exchange_state::replying);
  else
    release(call);
}

[[gnu::noinline]] void responder::send_chunked_reply(exchange& call) {
  message_body& answer = body_of(call.answer);
  const binding* rules = via_->options().binding.get();
  if (!wire::allows_placement(call.header))
    answer.items.clear();
  else if (rules != nullptr && answer.items.empty() && !call.offer.writes().empty())
    mark_results(*rules, call.header, call.answer);

  call.failure = call.writer.prepare(*via_, call);
  call.call = {};
  start_transfer(call, exchange_state::replying);
  if (call.failure) {
    refuse({.xid = call.xid}, call.failure.detail(), &call);
  } else {
    call.writer.post(*via_, call, {.xid = call.xid, .credits = credits_});
    via_->loop().count(stat::replies_sent);
  }
}

// Transfers and their end.

[[gnu::noinline]] void responder::start_transfer(exchange& call, exchange_state state) {
  call.state = state;
  moving_.push_back(call);
  if (stall_timer_.expiry() == never)
    stall_timer_.set(after(via_->loop().now(), stall_tick_));
}

void responder::on_transfer_done(exchange& call) {
  stalled_ticks_ = 0;
  // Only the oldest counts here, or a peer could hide a Read that it never answers among its calls.
  if (&call == &moving_.front())
    blocking_ticks_ = 0;
  active_.push_back(call);
  if (call.state == exchange_state::replying) {
    release(call);
    return;
  }
  call.state = exchange_state::awaiting_memory;
  if (via_->is_open()) {
    rebuild_call(call);
    dispatch(call);
  }
}

bool responder::blocks_others() noexcept {
  if (via_->pool().has_waiters())
    for (const exchange& each : moving_)
      if (each.reserved != 0)
        return true;
  return false;
}

/// Ticks are counted instead of time, so that a pause of our own is not held against the peer.
void responder::check_progress() {
  if (moving_.empty())
    return;
  if (++stalled_ticks_ > ticks_per_stall)
    via_->fail({errc::timed_out, fmt::format("the peer has stalled: no transfer finished in {} ms",
                                             ticks_per_stall * stall_tick_.count())});
  else if (blocks_others() && ++blocking_ticks_ > ticks_of_blocking)
    via_->fail({errc::timed_out,
                fmt::format("the peer has stalled: others have waited {} ms for the memory of a "
                            "transfer that does not finish",
                            ticks_of_blocking * stall_tick_.count())});
  else
    stall_timer_.set(after(via_->loop().now(), stall_tick_));
}

void responder::release(exchange& call) {
  call.unlink();
  if (spare_ == nullptr && call.offer.empty() && !call.failure && !call.on_done) [[likely]] {
    spare_ = &call;
    call.call = {};
    call.answer = {};
  } else {
    retire(call);
  }
}

[[gnu::noinline]] void responder::retire(exchange& call) {
  call.unpin();
  reserved_.remove(call.reserved);
  if (!waiting_.empty())
    admission_.schedule();
  const error outcome = std::exchange(call.failure, {});
  via_->loop().guard([&] { call.retire(outcome); });
}

void responder::abandon_all(const error& cause) {
  unlink();
  admission_.unlink();
  stall_timer_.cancel();
  reserved_.remove(reserved_.bytes());
  if (spare_ != nullptr)
    std::exchange(spare_, nullptr)->retire(cause);
  for (intrusive_list<exchange>* list : {&moving_, &waiting_})
    while (!list->empty())
      active_.push_back(list->front());
  while (!active_.empty()) {
    exchange& call = active_.pop_front();
    call.unpin();
    call.failure = {};
    if (call.state != exchange_state::with_application)
      via_->loop().guard([&] { call.retire(cause); });
  }
}

} // namespace rpcrdma::detail
