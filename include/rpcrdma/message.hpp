// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/buffer.hpp>
#include <rpcrdma/wire.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <utility>

namespace rpcrdma {

namespace detail {
struct message_body;
}

/// A whole RPC message, from its XID on, as a list of byte ranges. It holds no transport framing,
/// so a copy can be sent again on any connection.
///
/// A message is a value: one thread at a time changes it, and any thread may destroy it. A copy
/// shares the buffers. Spans into a message last until it is changed; moving it keeps them valid.
/// An offset or length past the end throws `std::out_of_range`.
class RPCRDMA_API message {
public:
  message() noexcept = default;
  message(const message&);
  message(message&& other) noexcept : body_(std::exchange(other.body_, nullptr)) {}
  message& operator=(message other) noexcept {
    std::swap(body_, other.body_);
    return *this;
  }
  ~message() {
    if (body_ != nullptr)
      release();
  }

  /// Starts with an RPC header. Throws `errc::bad_message` for an auth body over 400 bytes.
  explicit message(const wire::call_header&);
  explicit message(const wire::reply_header&);

  /// Adds `length` bytes of the message's own, for the caller to fill.
  std::span<std::byte> extend(std::size_t length);
  /// Copies the bytes, which must not be this message's own.
  void append(std::span<const std::byte> bytes);
  /// Shares the buffer: no copy.
  void append(buffer payload);
  /// Shares a range of another message, without its marks.
  void append(const message& other, std::size_t offset, std::size_t length);
  /// Points at the caller's bytes, which stay valid and unchanged until completion.
  void lend(std::span<const std::byte> bytes);
  void append_u32(std::uint32_t value) { wire::store32(extend(4).data(), value); }
  void append_u64(std::uint64_t value) { wire::store64(extend(8).data(), value); }
  /// Adds an XDR `opaque<>` that may be placed directly: length, marked payload, and round-up.
  void append_placeable(buffer payload);

  /// Says that `length` bytes at `offset` are an item that may be placed directly. The offset is
  /// that of the content, after any length word. The round-up follows in the message, and is not
  /// counted. Marks go in order, 4-aligned and apart, or this throws `errc::bad_message`.
  /// A message with marks is sent as marked, whatever the binding would say.
  void mark(std::size_t offset, std::size_t length);
  /// In a reply, uses up the next Write chunk and places nothing: the mark of a failed READ.
  void mark_absent();

  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] std::size_t part_count() const noexcept;
  [[nodiscard]] std::span<const std::byte> part(std::size_t index) const;
  /// Fills `to` from `offset` on. Bytes that were placed right there are left alone.
  void copy_to(std::size_t offset, std::span<std::byte> to) const;

private:
  friend struct detail::access;
  void release() noexcept;

  detail::message_body* body_ = nullptr;
};

/// Reads XDR from a message, across its parts. A read past the end gives zeros and makes `ok()`
/// false for good, so one check after many reads is enough. The message outlives the reader,
/// unchanged.
class RPCRDMA_API reader {
public:
  explicit reader(const message& source, std::size_t offset = 0) noexcept;
  explicit reader(message&&, std::size_t = 0) = delete;

  [[nodiscard]] bool ok() const noexcept { return ok_; }
  [[nodiscard]] std::size_t offset() const noexcept { return total_ - remaining(); }
  [[nodiscard]] std::size_t remaining() const noexcept { return here_.size() + later_; }

  std::uint32_t u32() noexcept {
    if (here_.size() < 4)
      return split_u32();
    const std::uint32_t value = wire::load32(here_.data());
    here_ = here_.subspan(4);
    return value;
  }
  std::uint64_t u64() noexcept {
    const std::uint64_t high = u32();
    return (high << 32U) | u32();
  }
  /// Passes over bytes without touching them. None of these three adds round-up.
  void skip(std::size_t length) noexcept;
  void copy(std::span<std::byte> to) noexcept;
  /// Takes the next bytes that lie together, at most `limit`, with no copy. Empty at the end.
  std::span<const std::byte> some(std::size_t limit) noexcept;

private:
  std::uint32_t split_u32() noexcept;
  bool require(std::size_t length) noexcept;

  const message* source_;
  std::span<const std::byte> here_;
  std::size_t next_part_ = 0;
  std::size_t total_;
  std::size_t later_;
  bool ok_ = true;
};

} // namespace rpcrdma
