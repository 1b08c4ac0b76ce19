// SPDX-License-Identifier: BSD-3-Clause
#include "transport/tcp/requester.hpp"

#include "transport/limits.hpp"
#include "transport/placement.hpp"
#include "transport/tcp/channel.hpp"

namespace rpcrdma::detail::tcp {

using surplus = wire::record_parser::surplus;

constexpr std::chrono::milliseconds probation_time{500};

requester::requester(channel& via, call_table& calls, sender_rules rules, std::uint32_t credits)
    : via_(&via), calls_(&calls), rules_(rules), credits_(rules.on_probation ? 0 : credits),
      probation_(via.loop(), [this, credits] {
        credits_ = credits;
        calls_->send_queued();
      }) {
  if (rules.on_probation)
    probation_.set(after(via.loop().now(), probation_time));
}

// Sending.

const detail::channel& requester::link() const noexcept { return *via_; }

/// A server's replies may never let the queue run low, so one callback can always join them.
bool requester::has_room_to_write() const noexcept {
  const record_writer& out = via_->writer();
  return out.unwritten() < most_unwritten ||
         (rules_.reverse && out.written() >= last_callback_end_);
}

[[gnu::flatten]] call_id requester::submit(message&& call, const call_options& options,
                                           reply_handler&& on_reply) {
  return calls_->submit_to([this](pending_call& added) { return send(added); }, std::move(call),
                           options, std::move(on_reply));
}

bool requester::send(pending_call& call) {
  if (!via_->is_open() || !has_room_to_write())
    return false;
  if (!has_credit_for(call)) {
    calls_->count_credit_wait(call);
    return false;
  }
  if (calls_->fail_if_duplicate(call))
    return true;
  if (rules_.reverse && !via_->was_called()) {
    calls_->fail_early_callback(call);
    return true;
  }
  calls_->mark_sent(call, *this);
  ++in_flight_;
  sent_.push_back(call);
  std::ignore = via_->send(*access::body(call.body));
  if (rules_.reverse)
    last_callback_end_ = via_->writer().queued();
  return true;
}

// Receiving.

void requester::on_reply(std::span<const std::byte> record) {
  const std::uint32_t xid = wire::load32(record.data());
  pending_call* call = calls_->take_by_xid(xid, *this);
  if (call == nullptr) [[unlikely]] {
    on_unmatched_reply(xid);
    return;
  }
  detach(*call);
  if (call->is_plain_reply(record)) [[likely]] {
    via_->note_answer();
    calls_->send_queued();
    call->take_plain_reply(record);
    calls_->complete(*call);
  } else {
    append(call->answer.body(), record);
    finish(*call);
  }
}

[[gnu::noinline]] void requester::on_unmatched_reply(std::uint32_t xid) {
  if (const auto abandoned = std::ranges::find(abandoned_, xid); abandoned != abandoned_.end()) {
    abandoned_.erase(abandoned);
    via_->note_answer();
  } else {
    via_->ignore(xid, "no call awaits it");
  }
}

void requester::begin_reply(wire::record_parser& parser) {
  const wire::record_head head = parser.head();
  pending_call* call = calls_->find_by_xid(head.xid, *this);
  arriving_.call = call;
  if (call == nullptr) {
    on_unmatched_reply(head.xid);
    parser.accept({});
  } else if (head.size && *head.size <= via_->options().inline_size) {
    parser.accept(extend(call->answer.body(), *head.size));
  } else if (head.size && via_->options().binding && call->may_place &&
             !call->result_memory.empty()) {
    arriving_.is_preview = true;
    preview_.resize(preview_size);
    parser.accept(preview_, surplus::ask);
  } else {
    // It must not wait: the calls that hold the pool may need the replies behind it. While more
    // fragments are to come, nothing says how long it will be.
    arriving_.last = via_->unreserved_memory(head.size.value_or(max_message(via_->options())));
    parser.accept(arriving_.last.bytes());
  }
}

/// The preview is full, or else the first result.
void requester::continue_reply(wire::record_parser& parser) {
  const bool was_preview = std::exchange(arriving_.is_preview, false);
  if (was_preview && place_first_result(parser))
    return;
  message_body& answer = body_of(arriving_.call->answer.body());
  const std::size_t left = parser.size() - answer.size;
  if (left <= via_->options().inline_size) {
    parser.redirect(answer.extend(left));
    return;
  }
  arriving_.last = via_->unreserved_memory(left);
  if (was_preview)
    std::ranges::copy(preview_, arriving_.last.data());
  parser.redirect(arriving_.last.bytes().subspan(was_preview ? preview_.size() : 0));
}

/// False unless the result starts in the preview, reaches beyond it, and fits the caller's memory.
bool requester::place_first_result(wire::record_parser& parser) {
  pending_call& call = *arriving_.call;
  const buffer& memory = call.result_memory.front();
  const std::optional<item> result =
      find_first_result(*via_->options().binding, call.header, preview_);
  if (!result || result->offset > preview_.size() || result->length > memory.size() ||
      result->offset + result->length <= preview_.size() || result->padded_end() > parser.size())
    return false;
  const auto seen = std::span(preview_).subspan(result->offset);
  std::ranges::copy(seen, memory.data());
  message_body& answer = body_of(call.answer.body());
  append(call.answer.body(), std::span(preview_).first(result->offset));
  answer.share(memory.slice(0, result->length));
  parser.redirect(memory.bytes().first(result->length).subspan(seen.size()), surplus::ask);
  return true;
}

void requester::end_reply(std::size_t size) {
  if (arriving_.call == nullptr)
    return;
  pending_call& call = *arriving_.call;
  message_body& answer = body_of(call.answer.body());
  // A short reply in fragments must not hold memory that was taken for the longest.
  if (const buffer rest = arriving_.last.slice(0, size - answer.size);
      rest.size() <= via_->options().inline_size)
    append(call.answer.body(), rest.bytes());
  else
    answer.share(rest);
  arriving_ = {};
  calls_->take_by_xid(call.xid, *this);
  detach(call);
  finish(call);
}

/// A server may answer a call that it has not read to its end, so every call comes through here.
void requester::detach(pending_call& call) {
  via_->writer().give_back(*access::body(call.body));
  --in_flight_;
}

[[gnu::noinline]] void requester::finish(pending_call& call) {
  via_->note_answer();
  call.check_reply(nullptr);
  calls_->send_queued();
  calls_->complete(call);
}

// Giving up, and the end of the connection.

std::string requester::obstacle_to(const pending_call& queued) const {
  if (!via_->is_open())
    return "a connection";
  return has_credit_for(queued) ? "the peer to read earlier calls" : "a credit";
}

void requester::give_up(pending_call& sent, errc why) {
  if (arriving_.call == &sent) {
    via_->pass_over_record();
    arriving_ = {};
  } else {
    if (abandoned_.size() == credits_)
      abandoned_.erase(abandoned_.begin());
    abandoned_.push_back(sent.xid);
  }
  calls_->take_by_xid(sent.xid, *this);
  detach(sent);
  calls_->fail(sent, given_up(why, "a reply from " + via_->info().peer.to_string()));
}

void requester::close(const error& cause) {
  probation_.cancel();
  calls_->detach(*this, cause);
  if (arriving_.call != nullptr)
    arriving_.call->answer = {};
  arriving_ = {};
  for (const pending_call& call : sent_)
    calls_->take_by_xid(call.xid, *this);
  calls_->repeat_or_fail(sent_, cause);
}

} // namespace rpcrdma::detail::tcp
