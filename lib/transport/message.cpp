// SPDX-License-Identifier: BSD-3-Clause
#include "transport/message_body.hpp"

#include <rpcrdma/error.hpp>

#include <limits>
#include <stdexcept>

namespace rpcrdma {
namespace {

constexpr std::size_t first_storage = 512;
constexpr std::size_t most_storage_kept = std::size_t{64} * 1024;
constexpr std::array<std::byte, 3> round_up_zeros{};

/// Messages only ever read what they are lent.
buffer lend_const(std::span<const std::byte> bytes) noexcept {
  return buffer::lend({const_cast<std::byte*>(bytes.data()), bytes.size()});
}

void require_range(const message& whole, std::size_t offset, std::size_t length) {
  if (offset > whole.size() || length > whole.size() - offset)
    throw std::out_of_range("the range reaches past the end of the message");
}

[[gnu::noinline]] void drop_buffers(detail::message_body& body) noexcept {
  body.parts.clear();
  body.placed.clear();
  if (body.capacity > most_storage_kept) {
    body.storage.reset();
    body.capacity = 0;
  }
}

void start_with_header(message& empty, const auto& header) {
  if (wire::encode(header, empty.extend(wire::encoded_size(header))) == 0)
    detail::throw_error(errc::bad_message,
                        "an RPC credential or verifier is longer than 400 bytes");
}

} // namespace

namespace detail {

void throw_error(errc code, const char* detail) { throw exception(code, detail); }

[[gnu::noinline]] std::span<std::byte> message_body::extend_further(std::size_t length) {
  if (length > capacity - stored)
    grow(length);
  const std::span<std::byte> added(storage.get() + stored, length);
  if (length == 0)
    return added;
  if (buffer* last = parts.empty() || !parts.back().own ? nullptr : &parts.back().bytes;
      last != nullptr && last->data() + last->size() == added.data())
    *last = buffer::lend({last->data(), last->size() + length});
  else
    parts.push_back({buffer::lend(added), true});
  stored += length;
  size += length;
  return added;
}

void message_body::grow(std::size_t more) {
  if (more > std::numeric_limits<std::uint32_t>::max())
    throw std::length_error("an RPC message cannot be that long");
  const std::size_t larger = std::max({first_storage, 2 * capacity, stored + more});
  // NOLINTNEXTLINE(*-avoid-c-arrays)
  auto moved = std::make_unique_for_overwrite<std::byte[]>(larger);
  std::copy_n(storage.get(), stored, moved.get());
  for (part& each : parts)
    if (each.own)
      each.bytes =
          buffer::lend({moved.get() + (each.bytes.data() - storage.get()), each.bytes.size()});
  storage = std::move(moved);
  capacity = larger;
}

void message_body::insert(std::size_t offset, buffer content) {
  if (content.empty())
    return;
  // Searching from the end keeps a run of insertions, which go in order, linear.
  auto at = parts.end();
  std::size_t start = size;
  while (start > offset)
    start -= (--at)->bytes.size();
  if (start < offset) {
    const std::size_t head = offset - start;
    part tail{at->bytes.slice(head, at->bytes.size() - head), at->own};
    at->bytes = at->bytes.slice(0, head);
    at = parts.insert(at + 1, std::move(tail));
  }

  const std::size_t pad = wire::padded(content.size()) - content.size();
  size += content.size() + pad;
  at = parts.insert(at, {std::move(content), false});
  if (pad != 0)
    parts.insert(at + 1, {lend_const(std::span(round_up_zeros).first(pad)), false});
}

} // namespace detail

message::message(const message& other) : message() {
  if (other.body_ == nullptr)
    return;
  append(other, 0, other.size());
  detail::body_of(*this).items = other.body_->items;
  body_->placed = other.body_->placed;
  body_->next_placed = other.body_->next_placed;
}

message::message(const wire::call_header& header) : message() { start_with_header(*this, header); }

message::message(const wire::reply_header& header) : message() { start_with_header(*this, header); }

[[gnu::flatten]] void message::release() noexcept {
  detail::message_body& body = *body_;
  if (body.is_self_contained() && body.capacity <= most_storage_kept)
    body.parts.pop_back();
  else
    drop_buffers(body);
  body.items.clear();
  body.size = body.stored = body.next_placed = 0;
  detail::recycler<detail::message_body>::give(&body);
}

std::span<std::byte> message::extend(std::size_t length) {
  return detail::body_of(*this).extend(length);
}

void message::append(std::span<const std::byte> bytes) { detail::body_of(*this).append(bytes); }

void message::append(buffer payload) { detail::body_of(*this).share(std::move(payload)); }

void message::append(const message& other, std::size_t offset, std::size_t length) {
  require_range(other, offset, length);
  if (length == 0)
    return;
  const message snapshot = &other == this ? other : message();
  const detail::message_body& source = &other == this ? *snapshot.body_ : *other.body_;
  source.for_each_piece(offset, length, [this](const auto& each, std::size_t from, std::size_t n) {
    if (each.own)
      append(each.bytes.bytes().subspan(from, n));
    else
      append(each.bytes.slice(from, n));
  });
}

void message::lend(std::span<const std::byte> bytes) { append(lend_const(bytes)); }

void message::append_placeable(buffer payload) {
  const std::size_t length = payload.size();
  if (length > std::numeric_limits<std::uint32_t>::max())
    throw exception(errc::too_large, "an XDR opaque cannot be longer than 4 GiB");
  append_u32(static_cast<std::uint32_t>(length));
  const std::size_t offset = size();
  append(std::move(payload));
  append(std::span(round_up_zeros).first(wire::padded(length) - length));
  mark(offset, length);
}

void message::mark(std::size_t offset, std::size_t length) {
  require_range(*this, offset, length);
  require_range(*this, offset, wire::padded(length));
  auto& items = detail::body_of(*this).items;
  if (offset % 4 != 0 || offset == 0 || (!items.empty() && offset < items.back().padded_end()))
    throw exception(errc::bad_message, "marks have to be 4-aligned, in order, and apart");
  items.push_back({offset, length, false});
}

void message::mark_absent() {
  auto& items = detail::body_of(*this).items;
  items.push_back({items.empty() ? 0 : items.back().padded_end(), 0, true});
}

std::size_t message::size() const noexcept { return body_ != nullptr ? body_->size : 0; }

std::size_t message::part_count() const noexcept {
  return body_ != nullptr ? body_->parts.size() : 0;
}

std::span<const std::byte> message::part(std::size_t index) const {
  if (index >= part_count())
    throw std::out_of_range("the message has no such part");
  return body_->parts[index].bytes.bytes();
}

void message::copy_to(std::size_t offset, std::span<std::byte> to) const {
  require_range(*this, offset, to.size());
  if (!to.empty())
    body_->copy(offset, to.size(), to.data());
}

} // namespace rpcrdma
