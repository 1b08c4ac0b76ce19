// SPDX-License-Identifier: BSD-3-Clause

// The RPC-over-RDMA version 1 header: RFC 8166, sections 4.1 to 4.3 and 4.5.

#include "wire/cursor.hpp"

namespace rpcrdma::wire {
namespace {

// The discriminant before each entry of an XDR list, and before an optional item.
constexpr std::uint32_t absent = 0;
constexpr std::uint32_t present = 1;

status decode_read_list(cursor& in, list_view<read_segment>& out) noexcept {
  const std::byte* first = in.position();
  std::uint32_t count = 0;
  std::uint32_t more = in.word();
  for (; more == present; more = in.word(), ++count) {
    if (in.word() % 4 != 0)
      return status::bad_position;
    in.skip(1, segment::wire_size());
  }
  out = {first, count};
  return more == absent ? status::ok : status::bad_value;
}

status decode_write_list(cursor& in, list_view<chunk_view>& out) noexcept {
  const std::byte* first = in.position();
  std::uint32_t count = 0;
  std::uint32_t more = in.word();
  for (; more == present; more = in.word(), ++count)
    in.skip(in.word(), segment::wire_size());
  out = {first, count};
  return more == absent ? status::ok : status::bad_value;
}

status decode_reply_chunk(cursor& in, std::optional<chunk_view>& out) noexcept {
  const std::uint32_t more = in.word();
  if (more != present)
    return more == absent ? status::ok : status::bad_value;
  const std::uint32_t count = in.word();
  out = chunk_view(in.position(), count);
  in.skip(count, segment::wire_size());
  return status::ok;
}

status decode_lists(cursor& in, header& out) noexcept {
  status result = decode_read_list(in, out.reads);
  if (result == status::ok)
    result = decode_write_list(in, out.writes);
  if (result == status::ok)
    result = decode_reply_chunk(in, out.reply);
  return result;
}

status decode_error(cursor& in, header& out) noexcept {
  out.error = error_kind{in.word()};
  if (out.error == error_kind::version) {
    out.low_version = in.word();
    out.high_version = in.word();
    return status::ok;
  }
  if (out.version != protocol_version)
    return status::bad_version;
  return out.error == error_kind::chunk ? status::ok : status::bad_value;
}

std::byte* store_segment(std::byte* to, const segment& value) noexcept {
  return store64(store32(store_enum(to, value.handle), value.length), value.offset);
}

std::byte* store_chunk(std::byte* to, chunk segments) noexcept {
  to = store32(store32(to, present), static_cast<std::uint32_t>(segments.size()));
  for (const segment& each : segments)
    to = store_segment(to, each);
  return to;
}

} // namespace

const char* describe(status result) noexcept {
  switch (result) {
  case status::ok:
    return "no fault";
  case status::truncated:
    return "it is truncated";
  case status::bad_version:
    return "its version is unknown";
  case status::bad_procedure:
    return "its rdma_proc is retired or unknown";
  case status::bad_value:
    return "a discriminant is out of range";
  case status::bad_position:
    return "a Read position is not a multiple of 4";
  case status::bad_auth:
    return "an auth body is longer than 400 bytes";
  }
  return "unknown status";
}

status decode(std::span<const std::byte> bytes, header& out) noexcept {
  out = {};
  cursor in(bytes);
  if (!in.skip(4, 4))
    return status::truncated;
  out.xid = load32(bytes.data());
  out.version = load32(bytes.data() + 4);
  out.credits = load32(bytes.data() + 8);
  out.proc = procedure{load32(bytes.data() + 12)};

  status result = status::ok;
  if (out.proc == procedure::error)
    result = decode_error(in, out);
  else if (out.version != protocol_version)
    result = status::bad_version;
  else if (out.proc == procedure::msg || out.proc == procedure::nomsg)
    result = decode_lists(in, out);
  else
    result = status::bad_procedure;

  if (in.truncated())
    result = status::truncated;
  if (result == status::ok) {
    out.size = static_cast<std::size_t>(in.position() - bytes.data());
  } else { // No view may promise entries that are not there.
    out.reads = {};
    out.writes = {};
    out.reply.reset();
  }
  return result;
}

std::size_t encoded_size(const message_header& fields) noexcept {
  std::size_t size = min_header_size + (fields.reads.size() * read_segment::wire_size());
  for (const chunk each : fields.writes)
    size += 8 + (each.size() * segment::wire_size());
  if (fields.reply)
    size += 4 + (fields.reply->size() * segment::wire_size());
  return size;
}

std::size_t encoded_size(const error_header& fields) noexcept {
  return fields.error == error_kind::version ? 28 : 20;
}

std::size_t encode(const message_header& fields, std::span<std::byte> out) noexcept {
  const std::size_t size = encoded_size(fields);
  if (size > out.size())
    return 0;
  std::byte* to = store32(store32(out.data(), fields.xid), protocol_version);
  to = store_enum(store32(to, fields.credits), fields.proc);
  for (const read_segment& each : fields.reads)
    to = store_segment(store32(store32(to, present), each.position), each.target);
  to = store32(to, absent);
  for (const chunk each : fields.writes)
    to = store_chunk(to, each);
  to = store32(to, absent);
  if (fields.reply)
    store_chunk(to, *fields.reply);
  else
    store32(to, absent);
  return size;
}

std::size_t encode(const error_header& fields, std::span<std::byte> out) noexcept {
  const std::size_t size = encoded_size(fields);
  if (size > out.size())
    return 0;
  std::byte* to = store32(store32(out.data(), fields.xid), fields.version);
  to = store_enum(store_enum(store32(to, fields.credits), procedure::error), fields.error);
  if (fields.error == error_kind::version)
    store32(store32(to, protocol_version), protocol_version);
  return size;
}

} // namespace rpcrdma::wire
