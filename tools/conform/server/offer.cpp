// SPDX-License-Identifier: BSD-3-Clause
#include "conform/server/offer.hpp"

#include "conform/case.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

namespace rpcrdma::conform::server_mode {
namespace {

std::size_t sum_of(const sizes& lengths) {
  return std::accumulate(lengths.begin(), lengths.end(), std::size_t{0});
}

/// With `content` it is for Reads, and without, for Writes.
chunk expose_chunk(link& via, offer& call, const sizes& lengths, std::optional<byte_view> content,
                   bool backwards) {
  const auto expose = [&](std::size_t size) {
    return call.buffers.emplace_back(content ? &via.expose_for_read(bytes(size))
                                             : &via.expose_for_write(size));
  };
  std::size_t left = sum_of(lengths);
  const guarded_buffer* shared = backwards ? expose(left) : nullptr;
  chunk segments;
  for (const std::size_t length : lengths) {
    left -= length;
    wire::segment& made = segments.emplace_back((backwards ? shared : expose(length))->segment);
    made.length = static_cast<std::uint32_t>(length);
    made.offset += backwards ? left : 0;
    if (content)
      std::ranges::copy(content->last(left + length).first(length), call.memory(made).begin());
  }
  return segments;
}

void add_read_chunk(link& via, offer& call, std::size_t position, byte_view content,
                    const read_plan& plan, bool backwards) {
  const std::size_t pad = wire::padded(content.size()) - content.size();
  sizes lengths = plan.cuts;
  lengths.push_back(content.size() - sum_of(plan.cuts));
  if (plan.pad == round_up::in_last_segment)
    lengths.back() += pad;
  else if (plan.pad == round_up::in_own_segment)
    lengths.push_back(pad);
  bytes whole(content.begin(), content.end());
  whole.resize(sum_of(lengths));
  for (const wire::segment& each : expose_chunk(via, call, lengths, whole, backwards))
    call.message.reads.push_back({static_cast<std::uint32_t>(position), each});
}

/// RFC 8166, section 3.4.6.
bytes gather(const offer& call, const chunk& offered, const chunk& returned,
             std::string_view name) {
  const auto refuse = [&](std::string_view rule) {
    fail(fmt::format("the {} {} {}", name, describe(offered), rule), describe(returned));
  };
  if (returned.size() != offered.size())
    refuse("echoed with all its segments");
  xdr_writer content;
  bool ended = false;
  for (std::size_t index = 0; index < offered.size(); ++index) {
    const wire::segment& got = returned[index];
    if (got.handle != offered[index].handle || got.offset != offered[index].offset)
      refuse("echoed with its own handles and offsets");
    if (got.length > offered[index].length)
      refuse("echoed with no length above the one offered");
    if (ended && got.length != 0)
      refuse("filled in order, with no gap");
    ended = ended || got.length < offered[index].length;
    content.raw(call.memory(got));
  }
  return std::move(content.data);
}

void require_guards(const offer& call) {
  for (const guarded_buffer* each : call.buffers)
    if (const auto at = each->damage())
      fail("no Write outside " + describe(chunk{each->segment}),
           fmt::format("the guard byte at its offset {} has changed", *at));
}

bytes find_rpc_message(const offer& call, const transport_message& reply) {
  const std::optional<chunk>& offered = call.message.reply;
  if (offered && !reply.reply)
    fail("the Reply chunk " + describe(*offered) + " echoed", describe(reply));
  if (!offered && reply.reply)
    fail("no Reply chunk, since none was offered", describe(reply));
  bytes gathered = offered ? gather(call, *offered, *reply.reply, "Reply chunk") : bytes();
  if (reply.proc == wire::procedure::msg) {
    if (!gathered.empty())
      fail("a Reply chunk of length 0 with RDMA_MSG", describe(reply));
    return reply.payload;
  }
  if (gathered.empty() || !reply.payload.empty())
    fail("RDMA_NOMSG with the RPC reply in its Reply chunk, and nothing inline", describe(reply));
  return gathered;
}

} // namespace

std::span<std::byte> offer::memory(const wire::segment& segment) const {
  for (const guarded_buffer* each : buffers) {
    const std::uint64_t start = segment.offset - each->segment.offset;
    if (each->segment.handle == segment.handle && start <= each->segment.length &&
        segment.length <= each->segment.length - start)
      return each->content().subspan(start, segment.length);
  }
  fail("only segments that name exposed memory", describe(chunk{segment}));
}

bool offer::owns(wire::remote_key key) const {
  return std::ranges::any_of(buffers, [key](auto* each) { return each->segment.handle == key; });
}

offer lay_out(link& via, const rpc_call& call, const layout& plan) {
  offer made{{.xid = call.xid()}};
  const byte_view whole = call.data;
  xdr_writer stream;
  std::size_t kept_from = 0;
  for (std::size_t index = 0; index < plan.reads.size(); ++index) {
    const auto [offset, length] = call.items.at(index);
    stream.raw(whole.subspan(kept_from, offset - kept_from));
    kept_from = offset + wire::padded(length);
  }
  stream.raw(whole.subspan(kept_from));

  if (plan.long_call) {
    made.message.proc = wire::procedure::nomsg;
    add_read_chunk(via, made, 0, stream.data, *plan.long_call, plan.backwards);
  } else {
    made.message.payload = std::move(stream.data);
  }
  for (std::size_t index = 0; index < plan.reads.size(); ++index) {
    const auto [offset, length] = call.items[index];
    add_read_chunk(via, made, offset, whole.subspan(offset, length), plan.reads[index],
                   plan.backwards);
  }
  for (const sizes& each : plan.writes)
    made.message.writes.push_back(expose_chunk(via, made, each, {}, plan.backwards));
  if (plan.reply)
    made.message.reply = expose_chunk(via, made, *plan.reply, {}, plan.backwards);
  return made;
}

answer reassemble(const offer& call, transport_message reply) {
  answer got{std::move(reply)};
  const transport_message& header = got.header;
  require_guards(call);
  if (header.proc == wire::procedure::error)
    return got;
  if (!header.reads.empty())
    fail("an empty Read list", describe(header));
  const std::vector<chunk>& offered = call.message.writes;
  if (header.writes.size() != offered.size())
    fail(fmt::format("a Write list of {} chunks, as offered", offered.size()), describe(header));
  // RFC 8267 lets a chunk with no data come back empty. Cases that forbid it check for themselves.
  for (std::size_t index = 0; index < offered.size(); ++index)
    got.placed.push_back(header.writes[index].empty()
                             ? bytes()
                             : gather(call, offered[index], header.writes[index], "Write chunk"));

  got.rpc = std::make_shared<const bytes>(find_rpc_message(call, header));
  if (got.rpc->size() % 4 != 0)
    fail("an RPC reply whose length is a multiple of 4", fmt::format("{} bytes", got.rpc->size()));
  if (wire::decode(*got.rpc, got.status) != wire::status::ok)
    fail("an RPC reply", got.describe());
  if (got.status.xid != header.xid)
    fail("one XID in both headers of the reply", got.describe());
  got.results = xdr_reader(*got.rpc, "RPC reply");
  got.results.raw(wire::encoded_size(got.status));
  return got;
}

bool answer::is_refusal() const noexcept {
  return is_error() ? header.error == wire::error_kind::chunk
                    : !status.denied && status.accepted == wire::accept_status::garbage_arguments;
}

std::string answer::describe() const {
  const bool is_long = header.proc == wire::procedure::nomsg && rpc;
  return conform::describe(header) + (is_long ? "\n  " + describe_rpc(*rpc) : "");
}

std::string answer::summary() const {
  if (is_error())
    return header.error == wire::error_kind::chunk ? "ERR_CHUNK" : "ERR_VERS";
  return wire::describe(status);
}

void answer::require_success() const {
  if (!succeeded())
    fail("an RPC reply with the status SUCCESS", describe());
}

void answer::require_chunk_error() const {
  if (!is_error() || header.error != wire::error_kind::chunk)
    fail("RDMA_ERROR with ERR_CHUNK", describe());
}

void answer::require_end() const {
  if (!results.rest().empty())
    fail(fmt::format("the RPC reply to end after {} bytes", results.position()),
         fmt::format("{} more: {}", results.rest().size(), hex(results.rest())));
}

void answer::require_unused(std::size_t index) const {
  if (header.writes.at(index).empty() || !placed.at(index).empty())
    fail(fmt::format("Write chunk {} unused: all its segments, with length 0", index + 1),
         describe());
}

void answer::require_item(byte_view expected, std::optional<std::size_t> index) {
  const std::size_t length = results.word();
  if (length != expected.size())
    fail(fmt::format("the length word {} in the RPC reply", expected.size()),
         std::to_string(length));
  if (index)
    require_same(expected, placed.at(*index), fmt::format("Write chunk {}", *index + 1));
  else
    require_same(expected, results.raw(wire::padded(length)).first(length), "the RPC reply's item");
}

void require_same(byte_view expected, byte_view actual, std::string_view what) {
  if (expected.size() != actual.size())
    fail(fmt::format("{} bytes in {}", expected.size(), what),
         fmt::format("{} bytes", actual.size()));
  const auto at =
      static_cast<std::size_t>(std::ranges::mismatch(expected, actual).in1 - expected.begin());
  if (at != expected.size())
    fail(fmt::format("from byte {} of {}: {}", at, what, hex(expected.subspan(at), 16)),
         hex(actual.subspan(at), 16));
}

} // namespace rpcrdma::conform::server_mode
