// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "engine/access.hpp"
#include "engine/recycler.hpp"

#include <rpcrdma/error.hpp>
#include <rpcrdma/message.hpp>

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

namespace rpcrdma::detail {

/// Keeps the building of an exception out of the functions that every call runs.
[[noreturn]] void throw_error(errc code, const char* detail);

/// `memcpy`, with no call for a message that is little more than its RPC header.
inline void copy_message_bytes(std::byte* to, const std::byte* from, std::size_t size) noexcept {
  constexpr std::size_t piece = 24;
  if (size < piece || size > 2 * piece) {
    std::memcpy(to, from, size);
    return;
  }
  std::memcpy(to + size - piece, from + size - piece, piece);
  std::memcpy(to, from, piece);
}

/// An item that may be placed directly: a mark.
struct item {
  std::size_t offset = 0;
  std::size_t length = 0;
  bool absent = false; ///< It only uses up a Write chunk.

  [[nodiscard]] std::size_t padded_end() const noexcept { return offset + wire::padded(length); }
};

/// What came back in one Write chunk, and has not been spliced yet.
struct placed_chunk {
  buffer bytes;
  bool had_room = false; ///< False for an empty chunk, whose result comes inline.
};

/// What a `message` points at. Bodies are recycled, so their vectors and storage stay grown.
struct message_body {
  struct part {
    buffer bytes;
    bool own = false; ///< It lies in `storage`.
  };

  std::vector<part> parts; ///< None is empty.
  std::size_t size = 0;
  std::vector<item> items;

  std::vector<placed_chunk> placed; ///< Of a received reply.
  std::size_t next_placed = 0;

  std::unique_ptr<std::byte[]> storage; // NOLINT(*-avoid-c-arrays): a vector would zero it.
  std::size_t capacity = 0;
  std::size_t stored = 0; ///< How much of `size` lies in `storage`.
  message_body* next_spare = nullptr;

  std::span<std::byte> extend(std::size_t length) {
    if (size != 0 || length == 0 || length > capacity || parts.capacity() == 0)
      return extend_further(length);
    // The first bytes of a recycled body: nothing grows, and nothing joins.
    const std::span<std::byte> added(storage.get(), length);
    parts.push_back({buffer::lend(added), true});
    stored = size = length;
    return added;
  }

  void append(std::span<const std::byte> bytes) {
    if (!bytes.empty())
      copy_message_bytes(extend(bytes.size()).data(), bytes.data(), bytes.size());
  }

  void share(buffer bytes) {
    if (bytes.empty())
      return;
    parts.push_back({std::move(bytes), false});
    size += parts.back().bytes.size();
  }

  /// It is one part, in its own storage, and holds no other memory.
  [[nodiscard]] bool is_self_contained() const noexcept {
    return size == stored && size != 0 && placed.empty();
  }

  /// Replaces the whole message with `bytes`, which are not empty, if that needs no other memory.
  [[nodiscard]] bool overwrite(std::span<const std::byte> bytes) noexcept {
    if (!is_self_contained() || bytes.size() > capacity)
      return false;
    items.clear();
    std::byte* start = storage.get();
    std::construct_at(&parts.front().bytes, buffer::lend({start, bytes.size()}));
    stored = size = bytes.size();
    copy_message_bytes(start, bytes.data(), bytes.size());
    return true;
  }

  /// Puts an item's content and its round-up into the stream at `offset`, with no copy.
  void insert(std::size_t offset, buffer content);

  /// Calls `visit(part, offset in it, length)` for each piece of a range that lies in the message.
  void for_each_piece(std::size_t offset, std::size_t length, auto&& visit) const {
    for (auto each = parts.begin(); length != 0; ++each) {
      const std::size_t skipped = std::min(offset, each->bytes.size());
      const std::size_t taken = std::min(length, each->bytes.size() - skipped);
      if (taken != 0)
        visit(*each, skipped, taken);
      offset -= skipped;
      length -= taken;
    }
  }

  /// Returns the position after the copy.
  std::byte* copy(std::size_t offset, std::size_t length, std::byte* to) const noexcept {
    for_each_piece(offset, length, [&](const part& each, std::size_t from, std::size_t count) {
      if (each.bytes.data() + from != to)
        std::memmove(to, each.bytes.data() + from, count);
      to += count;
    });
    return to;
  }

  /// Copies the whole of a message that is not empty, to memory outside it.
  void copy_all(std::byte* to) const noexcept {
    if (const buffer& first = parts.front().bytes; first.size() == size)
      copy_message_bytes(to, first.data(), size);
    else
      copy(0, size, to);
  }

  /// A word that lies in the message.
  [[nodiscard]] std::uint32_t word(std::size_t offset) const noexcept {
    if (const buffer& first = parts.front().bytes; offset + 4 <= first.size())
      return wire::load32(first.data() + offset);
    std::array<std::byte, 4> bytes{};
    copy(offset, bytes.size(), bytes.data());
    return wire::load32(bytes.data());
  }

private:
  std::span<std::byte> extend_further(std::size_t length);
  void grow(std::size_t more);
};

/// Gives an empty message its body.
inline message_body& body_of(message& handle) {
  message_body*& body = access::body(handle);
  if (body == nullptr)
    body = recycler<message_body>::take();
  return *body;
}

using rpc_header_scratch = std::array<std::byte, wire::max_rpc_header_size>;

/// Decodes the RPC header of a message. It is copied to `scratch` only if it is in several parts.
template <class Header>
wire::status decode_rpc_header(const message_body& body, Header& out,
                               rpc_header_scratch& scratch) noexcept {
  if (body.parts.empty())
    return wire::status::truncated;
  const wire::status result = wire::decode(body.parts.front().bytes.bytes(), out);
  if (result != wire::status::truncated || body.parts.size() == 1)
    return result;
  const auto joined = std::span(scratch).first(std::min(scratch.size(), body.size));
  body.copy(0, joined.size(), joined.data());
  return wire::decode(joined, out);
}

} // namespace rpcrdma::detail
