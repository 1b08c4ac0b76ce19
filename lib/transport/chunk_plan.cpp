// SPDX-License-Identifier: BSD-3-Clause

// Linux servers mishandle several legal layouts. Unless `any_layout` allows those, a call has at
// most one Read chunk and one of a Write chunk and a Reply chunk, and no chunk is empty. What does
// not fit that goes in Long form, which every server handles.

#include "transport/chunk_plan.hpp"

#include "transport/limits.hpp"

namespace rpcrdma::detail {
namespace {

// What one single-segment chunk adds to a header.
constexpr std::size_t write_chunk_cost = 8 + wire::segment::wire_size();
constexpr std::size_t reply_chunk_cost = 4 + wire::segment::wire_size();

constexpr std::size_t read_chunk_cost(std::size_t pieces) noexcept {
  return std::min(pieces, max_segments_per_chunk) * wire::read_segment::wire_size();
}

std::size_t read_list_cost(const message_body& call, std::span<const item> reduced) noexcept {
  std::size_t cost = 0;
  for (const item& each : reduced) {
    std::size_t pieces = 0;
    call.for_each_piece(each.offset, each.length, [&](const auto&, auto, auto) { ++pieces; });
    cost += read_chunk_cost(pieces);
  }
  return cost;
}

/// RFC 8166, sections 4.3.2 and 4.3.3.
void plan_reply(const call_shape& shape, const plan_limits& limits, chunk_plan& plan) noexcept {
  const std::size_t count = shape.results.size();
  const std::size_t header = wire::min_header_size + (count * write_chunk_cost);
  const std::size_t room = limits.receive_threshold - std::min(header, limits.receive_threshold);
  const std::size_t rest = shape.max_reply != 0 ? shape.max_reply : room;
  std::size_t whole = rest;
  for (const std::size_t each : shape.results)
    whole += wire::padded(each);
  if (wire::min_header_size + whole <= limits.receive_threshold)
    return;

  const bool rest_fits = rest <= room;
  // The Write list has to leave room for a Long Call's Read list, and the reply has to echo it.
  const bool list_fits = count <= max_chunks_per_list &&
                         header + reply_chunk_cost + read_chunk_cost(max_segments_per_chunk) <=
                             std::min(limits.send_threshold, limits.receive_threshold);
  const bool safe = count == 1 && rest_fits && !shape.avoid_write_chunks;

  if (count != 0 && list_fits && (safe || limits.any_layout)) {
    plan.write_chunks = count;
    plan.reply_chunk = rest_fits ? 0 : rest;
  } else {
    plan.reply_chunk = whole;
  }
  plan.reply_chunk = wire::padded(std::min(plan.reply_chunk, limits.max_message));
}

/// RFC 8166, sections 3.5.2 and 3.5.3.
void plan_call(const call_shape& shape, const plan_limits& limits, chunk_plan& plan) noexcept {
  const message_body& call = *shape.call;
  const std::size_t room = limits.send_threshold - wire::min_header_size -
                           (plan.write_chunks * write_chunk_cost) -
                           (plan.reply_chunk != 0 ? reply_chunk_cost : 0);
  if (call.size <= room)
    return;

  std::span<const item> reduced = shape.items;
  if (!reduced.empty() && (!limits.any_layout || reduced.size() > max_chunks_per_list))
    reduced = {&*std::ranges::max_element(reduced, {}, &item::length), 1};
  const std::size_t list = read_list_cost(call, reduced);

  plan.long_call = list + reduced_size(call, reduced) > room;
  if (!plan.long_call || (limits.any_layout && reduced.size() < max_chunks_per_list &&
                          list + read_chunk_cost(call.parts.size() + reduced.size()) <= room))
    plan.reduced = reduced;
}

} // namespace

chunk_plan plan_chunks(const call_shape& shape, const plan_limits& limits) noexcept {
  chunk_plan plan;
  plan_reply(shape, limits, plan);
  plan_call(shape, limits, plan);
  return plan;
}

std::size_t chunk_bytes(const call_shape& shape, const chunk_plan& plan) noexcept {
  const std::size_t kept = plan.long_call ? 0 : reduced_size(*shape.call, plan.reduced);
  std::size_t sum = shape.call->size - kept + plan.reply_chunk;
  for (const std::size_t each : shape.results.first(plan.write_chunks))
    sum += each;
  return sum;
}

} // namespace rpcrdma::detail
