// SPDX-License-Identifier: BSD-3-Clause
#include "campaign/ledger.hpp"

#include <algorithm>

namespace rpcrdma::campaign {
namespace {

constexpr std::size_t call_header_size = 40;
constexpr std::size_t reply_header_size = 24;

bool is_same(std::span<const std::byte> left, std::span<const std::byte> right) {
  return left.size() == right.size() && std::memcmp(left.data(), right.data(), left.size()) == 0;
}

/// Adds an `opaque<>` whose bytes are never 0, and differ with `salt`.
void add_opaque(byte_string& stream, std::size_t size, std::size_t salt) {
  constexpr std::size_t shifts = 4093;
  static const byte_string source = test::patterned(shifts + 65536);
  const std::size_t at = stream.size();
  stream.resize(at + 4 + wire::padded(size));
  std::memcpy(wire::store32(&stream[at], std::uint32_t(size)), &source[(salt * 131 + at) % shifts],
              size);
}

std::string_view outcome_name(const error& failure) {
  if (!failure)
    return "call succeeded";
  if (failure == errc::cancelled)
    return "call cancelled";
  if (failure == errc::timed_out)
    return "call timed out";
  return failure.may_have_run() ? "call lost after sending" : "call failed before sending";
}

} // namespace

void ledger::expect(bool holds, std::string_view otherwise, std::string_view detail) {
  if (!holds && fault_.empty())
    fault_.append(otherwise).append(detail);
}

ledger::entry& ledger::add(const std::vector<std::size_t>& items, std::size_t plain) {
  entry& added = calls_.emplace_back();
  added.xid = std::uint32_t(calls_.size() - 1);
  added.arguments = test::from_words({std::uint32_t(items.size())});
  for (const std::size_t size : items)
    add_opaque(added.arguments, size, added.xid);
  add_opaque(added.arguments, plain, added.xid);
  added.memory.resize(added.arguments.size() + (items.empty() ? 0 : items.front()));
  std::ranges::copy(added.arguments, added.memory.begin());
  return added;
}

buffer ledger::memory_of(entry& call, memory_kind kind, context& owner) {
  if (kind == memory_kind::region)
    return owner.register_region(call.memory);
  buffer block = kind != memory_kind::lent ? owner.try_allocate(call.memory.size()) : buffer();
  if (block.empty())
    return buffer::lend(call.memory);
  std::ranges::copy(call.memory, block.data());
  if (kind == memory_kind::kept_pool)
    call.kept = block;
  return block;
}

reply_handler ledger::handler_for(entry& call) {
  ++outstanding_;
  return [this, &call](const error& failure, const reply& answer) {
    on_outcome(call, failure, answer);
  };
}

void ledger::on_outcome(entry& call, const error& failure, const reply& answer) {
  outstanding_ -= ++call.completions == 1 ? 1U : 0U;
  call.succeeded = !failure;
  call.may_have_run = !failure || failure.may_have_run();
  note(outcome_name(failure));
  expect(!failure || failures_expected, "a call failed with no fault: ", failure.detail());
  expect(failure != errc::bad_reply && failure != errc::access_violation,
         "one end broke the protocol: ", failure.detail());
  expect(failure || is_same(test::flat(answer.body(), reply_header_size), call.arguments),
         "a reply's bytes were wrong");
  const buffer kept = std::move(call.kept);
  expect(network_ == nullptr || !network_->is_exposed(kept.empty() ? call.memory : kept.bytes()),
         "a call completed while a key to its memory was live");
  if (network_ != nullptr && (failure == errc::cancelled || failure == errc::timed_out) &&
      failure.may_have_run() && outstanding_ == 0 && network_->live().open_keys != 0)
    note("call left its chunks behind");
  // A late Read would now fetch wrong bytes, and a late Write would show.
  std::ranges::fill(call.memory, std::byte{0});
}

void ledger::on_run(const request& call) {
  entry& sent = calls_.at(call.header().xid);
  expect(++sent.runs == 1 || sent.repeatable, "a call was repeated without leave");
  expect(is_same(test::flat(call.body(), call_header_size), sent.arguments),
         "a call's bytes were wrong");
}

void ledger::reply_from_own_memory(request call, context& owner) {
  byte_string& results = replies_.emplace_back(test::flat(call.body(), call_header_size));
  message answer = call.start_reply();
  answer.append(owner.register_region(results));
  ++replies_under_way_;
  call.reply(std::move(answer), [this, &results](const error&) {
    --replies_under_way_;
    std::ranges::fill(results, std::byte{0});
  });
}

void ledger::audit() {
  for (const entry& each : calls_) {
    expect(each.completions == 1, "a call did not complete exactly once");
    expect(each.runs != 0 || !each.succeeded, "a call succeeded, and never ran");
    expect(each.runs == 0 || each.may_have_run, "a call ran, though its error said it had not");
    expect(is_same(each.memory, byte_string(each.memory.size())),
           "memory was written after its call had completed");
  }
  expect(replies_under_way_ == 0, "a reply did not end exactly once");
}

} // namespace rpcrdma::campaign
