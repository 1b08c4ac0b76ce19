// SPDX-License-Identifier: BSD-3-Clause
#include "conform/capture/rule_checker.hpp"

#include "conform/message.hpp"

#include <fmt/format.h>

namespace rpcrdma::conform::capture_mode {
namespace {

constexpr std::size_t most_suspicions = 256;
constexpr std::size_t most_callbacks = 256;

std::string show_transfer(const event& transfer) {
  return fmt::format("an RDMA {} of {}", transfer.kind == event::type::write ? "Write" : "Read",
                     describe(chunk{transfer.target}));
}

rule rule_for_lateness(chunk_kind kind) {
  if (kind == chunk_kind::read)
    return rule::late_read;
  return kind == chunk_kind::write ? rule::late_write : rule::late_reply_write;
}

rule rule_for_overrun(chunk_kind kind) {
  if (kind == chunk_kind::read)
    return rule::read_in_chunk;
  return kind == chunk_kind::write ? rule::write_chunk_room : rule::reply_chunk_room;
}

/// RFC 8167, section 4.1. A Long callback has no direction word, but only a call has Read chunks.
bool is_callback(const seen_message& message) {
  if (message.is(wire::procedure::nomsg))
    return !message.header.reads.empty() && !message.header.reply;
  return message.direction() == wire::direction::call;
}

/// The capture ends before the word that tells a call from a reply, and no chunk gives a hint.
bool has_unknown_direction(const seen_message& message) {
  return message.is(wire::procedure::msg) && !message.has_chunks() &&
         message.payload().size() < 8 && !message.send.is_whole();
}

} // namespace

void rule_checker::open(role side) {
  (side == role::client ? client_ : server_).is_whole = true;
  if (side == role::server)
    credits_.start();
}

void rule_checker::take(role from, const event& next) {
  history& side = from == role::client ? client_ : server_;
  if (next.kind == event::type::gap) {
    side.gaps += side.has_events || side.is_whole ? 1 : 0;
    return lose(from, next.at);
  }
  side.has_events = true;
  if (!side.awaiting.empty())
    settle(side, next.at);
  if (next.kind == event::type::send)
    take_send(from, seen_message(next));
  else if (next.kind != event::type::end && from == role::server)
    take_transfer(next); // A client's transfers serve callbacks, whose chunks are not followed.
}

bool rule_checker::lacks_call(const event& from_server) const {
  if (from_server.kind == event::type::send)
    return from_server.send.head.size() >= 4 &&
           calls_.find(wire::load32(from_server.send.head.data())) == nullptr;
  return from_server.target.length != 0 && !calls_.has_key(from_server.target.handle);
}

// Gaps and suspicions.

[[gnu::noinline]] void rule_checker::lose(role from, const frame_stamp& at) {
  history& side = from == role::client ? client_ : server_;
  side.is_whole = false;
  // The clock may have been set back, so the latest frame need not have the latest time.
  const frame_stamp before = side.last_gap.value_or(at);
  side.last_gap = {std::max(before.frame, at.frame), std::max(before.time, at.time)};
  for (const suspicion& each : side.awaiting)
    found_->doubt(each.which);
  side.awaiting.clear();
  if (from == role::server) {
    calls_.mark_gap();
    credits_.forget();
  }
}

template <class Explain>
[[gnu::noinline]] void rule_checker::suspect(history& witness, suspicion doubt, Explain explain) {
  if (witness.awaiting.size() == most_suspicions)
    return found_->doubt(doubt.which);
  if ((*found_)[doubt.which].broken == 0)
    doubt.what = explain();
  witness.awaiting.push_back(std::move(doubt));
}

void rule_checker::confirm(suspicion& doubt) {
  found_->fail(doubt.which, doubt.at, [&] { return std::move(doubt.what); });
}

[[gnu::noinline]] void rule_checker::settle(history& witness, const frame_stamp& now) {
  for (suspicion& each : witness.awaiting)
    if (now.is_after(each.at))
      confirm(each);
  std::erase_if(witness.awaiting, [&](const suspicion& each) { return now.is_after(each.at); });
}

// Sends.

void rule_checker::take_send(role from, const seen_message& message) {
  check_size(from, message);
  if (!message.is_cut_off())
    return from == role::client ? take_from_client(message) : take_from_server(message);

  ++(from == role::client ? client_ : server_).cut_off;
  found_->doubt(from == role::client ? rule::call_lists : rule::reply_header);
  lose(from, message.at);
  if (from == role::server && message.send.head.size() >= 16 &&
      calls_.find(message.header.xid) != nullptr)
    calls_.close(message.header.xid);
}

void rule_checker::check_size(role from, const seen_message& message) {
  const bool is_call = from == role::client;
  const announcement& sender = is_call ? figures_->client_said : figures_->server_said;
  const announcement& receiver = is_call ? figures_->server_said : figures_->client_said;
  rule which = is_call ? rule::call_threshold : rule::reply_threshold;
  if (receiver.captured && !receiver.values)
    which = is_call ? rule::call_default_threshold : rule::reply_default_threshold;
  if (message.send.size <= wire::default_inline_threshold) // No threshold is lower.
    return found_->pass(which);
  // A sender that has announced nothing does no harm if it fills the room that it was offered.
  const std::optional<std::size_t> limit =
      threshold(sender.values ? sender : announcement(), receiver);
  if (!limit)
    return found_->doubt(which);
  verdicts(*found_, message).check(which, message.send.size <= *limit, [&] {
    return breach{fmt::format("no Send above the inline threshold of {} bytes", *limit),
                  fmt::format("{} bytes", message.send.size)};
  });
}

void rule_checker::take_from_client(const seen_message& message) {
  const bool is_error = message.is(wire::procedure::error);
  const bool is_long_reply = message.is(wire::procedure::nomsg) && message.header.reads.empty() &&
                             message.header.reply.has_value();
  const bool may_be_reply = is_error || is_long_reply || has_unknown_direction(message);
  if (message.direction() == wire::direction::reply ||
      (may_be_reply && callbacks_.contains(message.header.xid))) {
    callbacks_.erase(message.header.xid);
    if (message.direction())
      check_callback_reply(verdicts(*found_, message), message);
    return;
  }
  // It may answer a callback that the capture lacks.
  if ((is_error || is_long_reply) && !server_.is_whole)
    return found_->doubt(is_error ? rule::call_procedure : rule::call_long_form);

  const verdicts judge(*found_, message);
  const std::optional<rule> bad_answer = check_client_header(judge, message);
  if (!bad_answer)
    return take_call(message, !has_unknown_direction(message));
  if (message.is(wire::procedure::nomsg))
    check_call(judge, message);
  // The server may make something of it that we cannot: chunks, or an XID.
  lose(role::client, message.at);
  if (message.send.size >= 16)
    remember(message).bad_answer = bad_answer;
}

open_call& rule_checker::remember(const seen_message& message) {
  const std::uint32_t xid = message.header.xid;
  const bool is_repeat = calls_.find(xid) != nullptr;
  if (is_repeat)
    drop_call(xid);
  open_call& call = calls_.open(message);
  call.is_ambiguous = is_repeat;
  call.has_gap = is_repeat || !server_.is_whole_since(message.at);
  return call;
}

/// From here on, the call is as if the capture had lost it.
[[gnu::noinline]] void rule_checker::drop_call(std::uint32_t xid) {
  const open_call& call = calls_.close(xid);
  ++figures_->unanswered;
  lose(role::client, call.at);
  if (call.takes_credit)
    credits_.answer(credits_.grant(), true, call.at);
}

void rule_checker::limit_calls(std::size_t most) {
  while (calls_.weight() > most)
    drop_call(calls_.oldest());
}

void rule_checker::take_call(const seen_message& message, bool is_certain) {
  count_call(message);
  const verdicts judge(*found_, message);
  std::optional<wire::call_header> rpc = check_call(judge, message);
  open_call& call = remember(message);
  if (rpc && !message.header.writes.empty())
    call.unused_by = rule_against_placement(*rpc);
  if (rpc && is_nfs(*rpc)) {
    if (rpc->procedure != 0 || message.has_chunks())
      check_nfs_call(judge, message, *rpc, threshold(figures_->server_said, figures_->client_said));
    if (!message.header.writes.empty() && wire::allows_placement(*rpc)) {
      rpc->credential.body = rpc->verifier.body = {};
      call.nfs = rpc;
    }
  }
  if (is_certain && !call.has_gap && credits_.is_counting())
    spend_credit(message, call);
  else
    found_->doubt(rule::grant_obeyed);
}

void rule_checker::count_call(const seen_message& message) {
  const wire::header& header = message.header;
  bool has_read_chunk = false;
  for (const wire::read_segment each : header.reads)
    has_read_chunk = has_read_chunk || each.position != 0;
  ++figures_->calls;
  figures_->asked.add(header.credits);
  figures_->inline_calls += message.has_chunks() ? 0U : 1U;
  figures_->long_calls += message.is(wire::procedure::nomsg) ? 1U : 0U;
  figures_->with_read_chunk += has_read_chunk ? 1U : 0U;
  figures_->with_write_chunk += header.writes.empty() ? 0U : 1U;
  figures_->with_reply_chunk += header.reply ? 1U : 0U;
}

void rule_checker::spend_credit(const seen_message& message, open_call& call) {
  call.takes_credit = true;
  const std::uint64_t ordinal = credits_.take(message.header.credits, message.at);
  const bool is_first = !credits_.has_grant();
  const rule which = is_first ? rule::first_call : rule::grant_obeyed;
  if (ordinal <= credits_.allowance())
    return found_->pass(which);
  if (!credits_.binds(message.at))
    return found_->doubt(which);
  suspect(server_, {which, message.at, {}, ordinal}, [&] {
    return breach{is_first ? "one call on a new connection until it is answered"
                           : "at most " + counted(credits_.grant(), "call") + " in flight",
                  fmt::format("{} in flight", credits_.in_use()),
                  {show(message)}};
  });
}

void rule_checker::take_from_server(const seen_message& message) {
  if (!is_callback(message))
    return take_reply(message, !has_unknown_direction(message));
  ++figures_->callbacks;
  check_callback(verdicts(*found_, message), message);
  if (callbacks_.size() == most_callbacks)
    callbacks_.erase(callbacks_.begin());
  callbacks_.insert(message.header.xid);
}

void rule_checker::take_reply(const seen_message& message, bool is_certain) {
  const wire::header& header = message.header;
  const open_call* open = calls_.find(header.xid);
  const open_call* call = open != nullptr && !open->is_ambiguous ? open : nullptr;
  const verdicts judge(*found_, message, call);
  if (message.status != wire::status::ok) {
    // The two may have agreed on a later version, which is beyond these rules.
    if (call == nullptr || call->bad_answer != rule::answer_version)
      check_reply(judge, message);
    return lose(role::server, message.at); // Who knows what the client made of it.
  }
  check_reply(judge, message);
  check_invalidation(judge, message, call, figures_->client_said, figures_->server_said);
  if (call != nullptr && is_certain)
    check_answer(judge, message, *call);
  if (call != nullptr && message.at.time >= call->at.time)
    figures_->latencies.add(message.at.time - call->at.time);

  ++figures_->replies;
  figures_->granted.add(header.credits);
  figures_->long_replies += message.is(wire::procedure::nomsg) ? 1U : 0U;
  figures_->errors += message.is(wire::procedure::error) ? 1U : 0U;
  figures_->invalidations += message.send.invalidated ? 1U : 0U;
  // A client need not take the grant from an RDMA_ERROR, so the one before it may still hold.
  credits_.answer(message.is(wire::procedure::error) ? std::max(header.credits, credits_.grant())
                                                     : header.credits,
                  open != nullptr && open->takes_credit, message.at);
  // What is still suspected came so shortly before this reply that the capture may have swapped
  // them.
  std::erase_if(server_.awaiting,
                [&](const suspicion& each) { return each.ordinal <= credits_.allowance(); });

  if (open == nullptr)
    return is_certain ? take_stray_reply(message) : found_->doubt(rule::reply_has_call);
  found_->pass(rule::reply_has_call);
  calls_.close(header.xid, call != nullptr ? message.at.frame : 0);
}

void rule_checker::take_stray_reply(const seen_message& message) {
  // If its call was lost, the transfers before it may have been for that call.
  for (suspicion& each : client_.awaiting)
    each.is_strong = false;
  if (!client_.is_whole)
    return found_->doubt(rule::reply_has_call);
  suspect(client_, {rule::reply_has_call, message.at, {}}, [&] {
    return breach{"an answer with the XID of a call in flight",
                  fmt::format("no such call has the XID {:#010x}", message.header.xid),
                  {show(message)}};
  });
}

// Reads and Writes.

[[gnu::noinline]] void rule_checker::take_transfer(const event& transfer) {
  const bool is_write = transfer.kind == event::type::write;
  (is_write ? figures_->bytes_written : figures_->bytes_read) += transfer.target.length;
  if (transfer.target.length == 0) // That reaches no memory. Peers use it as a probe.
    return;
  const transfer_target place = calls_.place(transfer.target, is_write);
  const rule in_chunk = is_write ? rule::write_in_chunk : rule::read_in_chunk;
  const auto explain = [&] {
    breach what{is_write ? "RDMA Writes only within the Write and Reply chunks of calls in flight"
                         : "RDMA Reads only within the Read chunks of calls in flight",
                show_transfer(transfer)};
    if (place.call != nullptr)
      what.messages.push_back(show(place.call->send, place.call->at));
    if (place.former != nullptr)
      what.messages.push_back(fmt::format(
          "frame {}: the call with the XID {:#010x} offered {}\n  its reply was in frame {}",
          place.former->call_at.frame, place.former->xid,
          describe(chunk{place.former->segment.range}), place.former->reply_frame));
    return what;
  };

  if (place.segment != nullptr) {
    const rule overrun = rule_for_overrun(place.segment->kind);
    found_->pass(rule_for_lateness(place.segment->kind));
    if (is_write)
      found_->pass(in_chunk);
    // If the call's reply was lost, a later call that was lost too may have offered more.
    if (place.kind == transfer_target::type::inside || !place.call->has_gap)
      found_->check(overrun, place.kind == transfer_target::type::inside, transfer.at, explain);
    else
      found_->doubt(overrun);
    return;
  }
  const bool is_late = place.former != nullptr;
  const rule which = is_late ? rule_for_lateness(place.former->segment.kind) : in_chunk;
  if (is_late ? client_.is_whole_since(place.former->call_at) : client_.is_whole)
    suspect(client_, {which, transfer.at, {}, 0, place.kind != transfer_target::type::nowhere},
            explain);
  else
    found_->doubt(which);
}

// The end.

void rule_checker::finish(bool shows_losses) {
  for (history* side : {&client_, &server_}) {
    for (suspicion& each : side->awaiting) {
      if (shows_losses || each.is_strong) {
        confirm(each);
        continue;
      }
      found_->doubt(each.which);
      if (&each == &side->awaiting.back())
        figures_->unjudged.push_back(fmt::format(
            "frame {} breaks a rule unless the capture lacks the {}'s last packets, which it "
            "cannot show",
            each.at.frame, side == &client_ ? "client" : "server"));
    }
  }
  while (!calls_.empty()) {
    const open_call& call = calls_.close(calls_.oldest());
    const bool needs_none = call.bad_answer && demands_silence(*call.bad_answer);
    if (needs_none && !call.has_gap)
      found_->pass(*call.bad_answer);
    else if (call.bad_answer)
      found_->doubt(*call.bad_answer);
    figures_->unanswered += needs_none ? 0 : 1;
  }
  explain_limits();
}

void rule_checker::explain_limits() {
  std::vector<std::string>& notes = figures_->unjudged;
  if (!figures_->client_said.captured || !figures_->server_said.captured)
    notes.emplace_back("the capture lacks some of the connection's setup, and so the thresholds "
                       "and R flags that were announced there");
  for (const auto& [side, name] : {std::pair{&client_, "client"}, std::pair{&server_, "server"}}) {
    if (!side->has_events && !side->is_whole)
      notes.push_back(fmt::format(
          "nothing from the {} is in the capture, so calls cannot be compared with replies", name));
    if (side->gaps != 0)
      notes.push_back(fmt::format("the {}'s packets have {}, and no rule is judged across one",
                                  name, counted(side->gaps, "gap")));
    if (side->cut_off != 0)
      notes.push_back(fmt::format("the capture cuts off the transport header of {} from the {}",
                                  counted(side->cut_off, "Send"), name));
  }
}

} // namespace rpcrdma::conform::capture_mode
