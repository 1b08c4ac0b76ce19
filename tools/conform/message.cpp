// SPDX-License-Identifier: BSD-3-Clause
#include "conform/message.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::conform {
namespace {

/// A peer can send thousands of segments and chunks. No one would read that many.
constexpr std::size_t most_shown = 20;

void put_segment(xdr_writer& out, const wire::segment& segment) {
  out.words({static_cast<std::uint32_t>(segment.handle), segment.length}).hyper(segment.offset);
}

void put_chunk(xdr_writer& out, const chunk& segments) {
  out.words({1, static_cast<std::uint32_t>(segments.size())});
  for (const wire::segment& each : segments)
    put_segment(out, each);
}

void put_lists(xdr_writer& out, const transport_message& message) {
  for (const wire::read_segment& each : message.reads)
    put_segment(out.words({1, each.position}), each.target);
  out.word(0);
  for (const chunk& each : message.writes)
    put_chunk(out, each);
  out.word(0);
  if (message.reply)
    put_chunk(out, *message.reply);
  else
    out.word(0);
}

std::string procedure_name(wire::procedure proc) {
  constexpr std::array names{"RDMA_MSG", "RDMA_NOMSG", "RDMA_MSGP", "RDMA_DONE", "RDMA_ERROR"};
  const auto number = static_cast<std::uint32_t>(proc);
  return number < names.size() ? names.at(number) : fmt::format("rdma_proc {}", number);
}

std::string describe_lists(const transport_message& message) {
  std::vector<std::pair<std::string, chunk>> chunks;
  for (const wire::read_segment& each : message.reads) {
    std::string name = fmt::format("Read chunk at {}", each.position);
    if (chunks.empty() || chunks.back().first != name)
      chunks.emplace_back(std::move(name), chunk{});
    chunks.back().second.push_back(each.target);
  }
  for (const chunk& each : message.writes)
    chunks.emplace_back("Write chunk", each);
  if (message.reply)
    chunks.emplace_back("Reply chunk", *message.reply);

  std::string text;
  for (std::size_t index = 0; index < std::min(chunks.size(), most_shown); ++index)
    text += fmt::format("\n  {}: {}", chunks[index].first, describe(chunks[index].second));
  if (chunks.size() > most_shown)
    text += fmt::format("\n  and {} more chunks", chunks.size() - most_shown);
  return text;
}

} // namespace

bytes encode(const transport_message& message) {
  xdr_writer out;
  out.words(
      {message.xid, message.version, message.credits, static_cast<std::uint32_t>(message.proc)});
  if (message.proc == wire::procedure::msgp)
    out.words({4, 0});
  if (message.proc == wire::procedure::error) {
    out.word(static_cast<std::uint32_t>(message.error));
    if (message.error == wire::error_kind::version)
      out.words({message.low_version, message.high_version});
  } else if (message.proc != wire::procedure::done) {
    put_lists(out, message);
  }
  return std::move(out.raw(message.payload).data);
}

std::optional<transport_message> decode(byte_view send) {
  wire::header header;
  if (wire::decode(send, header) != wire::status::ok)
    return std::nullopt;
  const byte_view payload = send.subspan(header.size);
  transport_message message{.xid = header.xid,
                            .version = header.version,
                            .credits = header.credits,
                            .proc = header.proc,
                            .reads = {header.reads.begin(), header.reads.end()},
                            .payload = {payload.begin(), payload.end()}};
  for (const wire::chunk_view each : header.writes)
    message.writes.emplace_back(each.begin(), each.end());
  if (header.reply)
    message.reply.emplace(header.reply->begin(), header.reply->end());
  if (header.proc == wire::procedure::error) {
    message.error = header.error;
    message.low_version = header.low_version;
    message.high_version = header.high_version;
  }
  return message;
}

std::uint64_t total_length(const chunk& segments) noexcept {
  std::uint64_t sum = 0;
  for (const wire::segment& each : segments)
    sum += each.length;
  return sum;
}

std::string describe(byte_view send) {
  if (send.size() < 16)
    return fmt::format("{} bytes, too few for a header: {}", send.size(), hex(send));
  wire::header header;
  const wire::status status = wire::decode(send, header);
  std::string text =
      fmt::format("{} xid {:#010x}, version {}, credits {}, {} bytes", procedure_name(header.proc),
                  header.xid, header.version, header.credits, send.size());
  const std::optional<transport_message> message = decode(send);
  if (!message)
    return text + fmt::format("\n  {}: {}", wire::describe(status), hex(send.subspan(16)));
  if (message->proc != wire::procedure::error)
    text += describe_lists(*message);
  else if (message->error == wire::error_kind::chunk)
    text += ": ERR_CHUNK";
  else
    text += fmt::format(": ERR_VERS {} to {}", message->low_version, message->high_version);
  if (!message->payload.empty())
    text += "\n  " + describe_rpc(message->payload);
  return text;
}

std::string describe(const transport_message& message) { return describe(encode(message)); }

std::string describe(const chunk& segments) {
  std::string text = "[";
  for (std::size_t index = 0; index < std::min(segments.size(), most_shown); ++index)
    text += fmt::format("{}{:#x}:{}@{:#x}", index == 0 ? "" : ", ",
                        static_cast<std::uint32_t>(segments[index].handle), segments[index].length,
                        segments[index].offset);
  if (segments.size() > most_shown)
    text += fmt::format(", and {} more", segments.size() - most_shown);
  return text + "]";
}

std::string describe_rpc(byte_view rpc) {
  const auto body = [rpc](std::size_t start) {
    const byte_view rest = rpc.subspan(std::min(start, rpc.size()));
    return rest.empty() ? "" : fmt::format("; then {} bytes: {}", rest.size(), hex(rest, 24));
  };
  if (wire::call_header call; wire::decode(rpc, call) == wire::status::ok)
    return fmt::format("RPC call xid {:#010x}, program {}, version {}, procedure {}, flavor {}{}",
                       call.xid, call.program, call.version, call.procedure,
                       static_cast<std::uint32_t>(call.credential.flavor),
                       body(wire::encoded_size(call)));
  if (wire::reply_header reply; wire::decode(rpc, reply) == wire::status::ok)
    return fmt::format("RPC reply xid {:#010x}: {}{}", reply.xid, wire::describe(reply),
                       body(wire::encoded_size(reply)));
  return fmt::format("{} bytes that are no RPC message: {}", rpc.size(), hex(rpc));
}

std::string hex(byte_view data, std::size_t limit) {
  std::string text;
  for (std::size_t at = 0; at < std::min(data.size(), limit); ++at)
    text += fmt::format("{}{:02x}", at != 0 && at % 4 == 0 ? " " : "",
                        std::to_integer<unsigned>(data[at]));
  if (data.empty())
    return "nothing";
  return data.size() > limit ? text + " ..." : text;
}

} // namespace rpcrdma::conform
