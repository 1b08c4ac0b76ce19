// SPDX-License-Identifier: BSD-3-Clause
#include "transport/placement.hpp"
#include "wire/plain.hpp"

#include <rpcrdma/call.hpp>

namespace rpcrdma {
namespace {

/// A received reply's first part holds its whole header, and was checked on arrival.
wire::reply_header decode_reply_header(const detail::message_body* stream) noexcept {
  wire::reply_header decoded;
  if (stream == nullptr || stream->parts.empty() ||
      wire::decode(stream->parts.front().bytes.bytes(), decoded) != wire::status::ok)
    decoded = {.accepted = wire::accept_status::system_error};
  return decoded;
}

} // namespace

wire::reply_header reply::header() const noexcept {
  const detail::message_body* stream = detail::access::body(body_);
  if (stream != nullptr && stream->is_flat &&
      wire::is_plain_success({stream->storage.get(), stream->size})) [[likely]]
    return {.xid = wire::load32(stream->storage.get())};
  return decode_reply_header(stream);
}

reader reply::results() const& noexcept { return reader(body_, wire::encoded_size(header())); }

bool reply::splice(std::size_t offset, std::size_t length) {
  if (offset > body_.size() || offset < wire::encoded_size(header()))
    return false;
  detail::message_body& stream = detail::body_of(body_);
  detail::placed_chunk* chunk = detail::take_chunk(stream, length);
  if (chunk == nullptr)
    return length <= stream.size - offset;
  if (chunk->bytes.size() != length)
    return false;
  stream.insert(offset, std::move(chunk->bytes));
  return true;
}

} // namespace rpcrdma
