// SPDX-License-Identifier: BSD-3-Clause
#include "transport/tcp/responder.hpp"

#include "transport/limits.hpp"
#include "transport/placement.hpp"
#include "transport/tcp/channel.hpp"

#include <fmt/format.h>

namespace rpcrdma::detail::tcp {
namespace {

/// Enough to keep the socket busy while handlers work on the next calls.
constexpr std::size_t longest_replies_leaving = 4;

} // namespace

responder::responder(channel& via, std::chrono::milliseconds stall_timeout)
    : via_(&via), requests_(&via.requests()),
      most_calls_(
          std::max(via.options().credits, via.is_client() ? via.options().backchannel_credits : 0)),
      most_leaving_bytes_(longest_replies_leaving * max_message(via.options())),
      admission_(via, [this](exchange& call, const error& refusal) { on_verdict(call, refusal); }),
      transfers_(via, stall_timeout) {
  requests_->attach(*this);
}

// The call.

exchange& responder::open(std::uint32_t xid) {
  via_->note_call();
  exchange& call = requests_->open(xid);
  call.reply_room = via_->info().send_threshold;
  return call;
}

void responder::on_call(std::span<const std::byte> record) {
  exchange& call = open(wire::load32(record.data()));
  append(call.call, record);
  dispatch(call);
}

bool responder::begin_call(wire::record_parser& parser) {
  const wire::record_head head = parser.head();
  const bool is_small = head.size && *head.size <= via_->options().inline_size;
  if (arriving_ == nullptr) {
    if (!has_room())
      return false;
    arriving_ = &open(head.xid);
    if (!is_small)
      take_record_memory(*arriving_, head.size);
  }
  exchange& call = *arriving_;
  if (call.state == exchange_state::awaiting_memory)
    return false;
  transfers_.add(call, exchange_state::reading);
  parser.accept(is_small ? extend(call.call, *head.size) : call.arguments.bytes());
  return true;
}

/// While more fragments are to come, nothing says how long the call will be. It then gets room for
/// the longest, or for what a small budget allows.
void responder::take_record_memory(exchange& call, std::optional<std::size_t> size) {
  const std::size_t longest = max_message(via_->options());
  if (via_->is_client()) {
    call.is_plain = false;
    call.arguments = via_->unreserved_memory(size.value_or(longest));
    return;
  }
  const std::size_t affordable = via_->pool().payload_limit(false) * 3 / 4;
  admission_.add(call, {.arguments = size.value_or(std::min(longest, affordable))});
}

/// A call that is refused goes on without the memory, as far as it can.
void responder::on_verdict(exchange& call, const error& /*refusal*/) {
  if (&call == arriving_ || &call == evicted_)
    via_->retry_reading();
  if (&call == evicted_)
    evicted_ = nullptr;
  if (&call != arriving_)
    requests_->dispatch(call, wire::status::ok);
}

void responder::end_call(std::size_t size) {
  exchange& call = *std::exchange(arriving_, nullptr);
  transfers_.note_finished(call);
  requests_->take_back(call);
  call.state = exchange_state::checking;
  if (call.is_plain) {
    dispatch(call);
  } else if (size > call.arguments.size()) {
    answer_system_error(call, fmt::format("its {} KiB can never fit: {}", size / 1024,
                                          via_->pool().describe_limit(false)));
    requests_->mark_answered();
    send_reply(call);
  } else if (size > via_->options().inline_size) {
    body_of(call.call).share(std::exchange(call.arguments, {}).slice(0, size));
    dispatch(call);
  } else { // It came in fragments, and has turned out to be small.
    append(call.call, call.arguments.bytes().first(size));
    admission_.reclaim(call);
    call.drop_payloads();
    dispatch(call);
  }
}

void responder::dispatch(exchange& call) {
  const wire::status header = call.decode_header();
  if (via_->options().binding && !via_->is_client() && header == wire::status::ok &&
      wait_for_reply_memory(call))
    return;
  requests_->dispatch(call, header);
}

/// True if the call has gone to the `admission_queue`.
[[gnu::noinline]] bool responder::wait_for_reply_memory(exchange& call) {
  const connection_options& limits = via_->options();
  const std::size_t room =
      std::min(room_for_reply(*limits.binding, call.header, call.call, limits.inline_size),
               whole_pages(max_message(limits)));
  if (room == 0 || (!call.is_plain && admission_.try_add_reply(call, room)))
    return false;
  const std::size_t arguments = call.is_plain ? 0 : call.call.size();
  if (!call.is_plain)
    evict(call);
  admission_.add(call, {arguments, room});
  return true;
}

/// Moves a long call to ordinary memory, since it must not hold the pool while it waits for more.
/// It then asks for its length again, which is only held, so that the copy counts in the budget.
void responder::evict(exchange& call) {
  message copy;
  call.call.copy_to(0, copy.extend(call.call.size()));
  call.call = std::move(copy);
  std::ignore = call.decode_header(); // The credential pointed into the old memory.
  admission_.reclaim(call);
  call.drop_payloads();
  evicted_ = &call;
}

// The reply.

/// Makes the reply that stands for what is ERR_CHUNK on RDMA.
void responder::answer_system_error(exchange& call, std::string_view why) {
  via_->log_peer_fault("answered SYSTEM_ERR to", call.xid, why);
  call.answer =
      message(wire::reply_header{.xid = call.xid, .accepted = wire::accept_status::system_error});
}

[[gnu::noinline]] void responder::refuse_long_reply(exchange& call) {
  call.failure = {errc::too_large,
                  fmt::format("a reply of {} bytes is over the limit of {} that follows from "
                              "connection_options::max_payload",
                              call.answer.size(), call.reply_room)};
  answer_system_error(call, call.failure.detail());
}

[[gnu::flatten]] void responder::send_reply(exchange& call) {
  if (access::body(call.answer)->size > call.reply_room) [[unlikely]]
    refuse_long_reply(call);
  const bool is_borrowed = via_->send(*access::body(call.answer));
  via_->loop().count(stat::replies_sent);
  // A reply that was copied counts against the bounds too, once the peer has stopped reading.
  if (is_borrowed || call.on_done || via_->is_backed_up()) [[unlikely]] {
    hold_until_written(call);
    return;
  }
  requests_->release(call);
  via_->retry_reading();
}

[[gnu::noinline]] void responder::hold_until_written(exchange& call) {
  leaving_.push_back({&call, via_->writer().queued()});
  leaving_bytes_ += call.answer.size();
  transfers_.add(call, exchange_state::replying);
}

void responder::on_written() {
  while (!leaving_.empty() && leaving_.front().end <= via_->writer().written()) {
    exchange& call = *leaving_.pop_front().call;
    leaving_bytes_ -= call.answer.size();
    transfers_.note_finished(call);
    requests_->release(call);
    via_->retry_reading();
  }
}

void responder::reclaim(exchange& call) noexcept {
  admission_.reclaim(call);
  via_->retry_reading();
}

void responder::close() {
  arriving_ = evicted_ = nullptr;
  leaving_.clear();
  transfers_.close();
  admission_.close();
}

} // namespace rpcrdma::detail::tcp
