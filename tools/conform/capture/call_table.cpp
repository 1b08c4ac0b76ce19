// SPDX-License-Identifier: BSD-3-Clause
#include "conform/capture/call_table.hpp"

namespace rpcrdma::conform::capture_mode {
namespace {

constexpr std::size_t most_closed_segments = 64;
/// Of a call's payload: enough to show its RPC header, and most calls whole.
constexpr std::size_t payload_kept = 320;

} // namespace

const open_call* call_table::find(std::uint32_t xid) const {
  const auto found = by_xid_.find(xid);
  return found == by_xid_.end() ? nullptr : &found->second->call;
}

open_call& call_table::open(const seen_message& call) {
  const wire::header& header = call.header;
  const byte_view kept =
      extent{call.send.head, call.send.size}.first(header.size + payload_kept).held;
  if (spare_.empty())
    spare_.emplace_back();
  calls_.splice(calls_.end(), spare_, spare_.begin());
  entry& made = calls_.back();
  bytes head = std::move(made.call.send.head);
  head.assign(kept.begin(), kept.end());
  made.xid = header.xid;
  made.call = {call.at, {std::move(head), call.send.size}};
  made.call.has_chunks = call.has_chunks();
  made.keys.clear();
  by_xid_.emplace(header.xid, std::prev(calls_.end()));
  ++opened_since_gap_;

  std::vector<offered_segment>& segments = made.call.segments;
  for (const wire::read_segment each : header.reads)
    segments.push_back({each.target, chunk_kind::read});
  for (const wire::chunk_view chunk : header.writes)
    for (const wire::segment each : chunk)
      segments.push_back({each, chunk_kind::write});
  for (const wire::segment each : header.reply.value_or(wire::chunk_view()))
    segments.push_back({each, chunk_kind::reply});
  for (offered_segment& each : segments)
    made.keys.push_back(by_key_.emplace(each.range.handle, keyed_segment{&made, &each}));
  return made.call;
}

const open_call& call_table::close(std::uint32_t xid, std::uint64_t reply_frame) {
  const auto found = by_xid_.find(xid);
  const auto place = found->second;
  by_xid_.erase(found);
  for (const key_index::iterator each : place->keys)
    by_key_.erase(each);
  spare_.splice(spare_.begin(), calls_, place);
  const open_call& call = place->call;
  for (const offered_segment& each : call.segments) {
    // Linux offers one word for round-up to all its calls, so that never closes.
    if (reply_frame == 0 || each.range.length <= 4)
      continue;
    closed_.resize(std::min(closed_count_ + 1, most_closed_segments));
    closed_[closed_count_++ % most_closed_segments] = {each, xid, call.at, reply_frame};
  }
  return call;
}

void call_table::mark_gap() {
  auto each = calls_.rbegin();
  for (; each != calls_.rend() && opened_since_gap_ != 0; ++each, --opened_since_gap_) {
    each->call.has_gap = true;
    each->call.takes_credit = false;
  }
  opened_since_gap_ = 0;
}

bool call_table::has_key(wire::remote_key key) const {
  const auto [first, last] = by_key_.equal_range(key);
  return std::any_of(first, last,
                     [](const auto& each) { return !each.second.owner->call.has_gap; });
}

const call_table::keyed_segment* call_table::segment_at(const wire::segment& access,
                                                        bool is_write) {
  const keyed_segment* found = nullptr;
  const auto [first, last] = by_key_.equal_range(access.handle);
  for (auto each = first; each != last; ++each) {
    const keyed_segment& candidate = each->second;
    if ((candidate.segment->kind != chunk_kind::read) != is_write ||
        !candidate.segment->holds(access))
      continue;
    // Where segments overlap, the wire does not say which of them a transfer is for.
    if (found != nullptr)
      found->owner->call.has_gap = candidate.owner->call.has_gap = true;
    found = &candidate;
  }
  return found;
}

transfer_target call_table::explain_miss(const wire::segment& access) const {
  const closed_segment* latest = nullptr;
  for (const closed_segment& each : closed_)
    if (each.segment.holds(access) && (latest == nullptr || each.reply_frame > latest->reply_frame))
      latest = &each;
  if (latest != nullptr)
    return {.kind = transfer_target::type::closed, .former = latest};
  if (const auto keyed = by_key_.find(access.handle); keyed != by_key_.end())
    return {.kind = transfer_target::type::beside, .call = &keyed->second.owner->call};
  return {};
}

transfer_target call_table::place(wire::segment access, bool is_write) {
  transfer_target result;
  // One transfer may cover neighbouring segments that have the same key.
  while (access.length != 0) {
    const keyed_segment* found = segment_at(access, is_write);
    if (found == nullptr && result.call == nullptr)
      return explain_miss(access);
    if (found == nullptr)
      return {transfer_target::type::past_end, result.call, result.segment};
    offered_segment& segment = *found->segment;
    const std::uint64_t start = access.offset - segment.range.offset;
    const auto part = static_cast<std::uint32_t>(
        std::min<std::uint64_t>(access.length, segment.range.length - start));
    segment.written += part;
    segment.reach = std::max(segment.reach, start + part);
    access.offset += part;
    access.length -= part;
    result = {transfer_target::type::inside, &found->owner->call, &segment};
  }
  return result;
}

} // namespace rpcrdma::conform::capture_mode
