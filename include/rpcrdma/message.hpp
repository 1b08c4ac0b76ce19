// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// Building and reading RPC messages without copying their payloads.
///
/// An item that is "placed directly" travels by RDMA Read or Write, apart from the rest of its
/// message. "Round-up" is XDR's padding to a multiple of 4 bytes.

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
  /// Makes an empty message, for an application that encodes RPC headers itself.
  message() noexcept = default;
  /// Copies the message's own bytes and its marks, and shares its buffers and lent memory.
  message(const message&);
  /// Takes over the content of `other`, and leaves it empty.
  message(message&& other) noexcept : body_(std::exchange(other.body_, nullptr)) {}
  /// Drops the content that this message had, and takes that of `other`.
  message& operator=(message other) noexcept {
    std::swap(body_, other.body_);
    return *this;
  }
  /// Drops its share of any buffers. Memory that was lent is not touched.
  ~message() {
    if (body_ != nullptr)
      release();
  }

  /// Starts with a call's RPC header, to append the arguments to. Throws `errc::bad_message` for an
  /// auth body over 400 bytes.
  explicit message(const wire::call_header&);
  /// Starts with a reply's RPC header, to append the results to. Throws `errc::bad_message` for an
  /// auth body over 400 bytes.
  explicit message(const wire::reply_header&);

  /// Adds `length` bytes of the message's own, and returns them for the caller to fill before the
  /// next change.
  std::span<std::byte> extend(std::size_t length);
  /// Copies bytes to the end, and adds no round-up. They must not lie in this message.
  void append(std::span<const std::byte> bytes);
  /// Adds a buffer by sharing it, with no copy and no round-up.
  void append(buffer payload);
  /// Adds a range of another message, and shares the buffers in it. Neither marks nor round-up are
  /// added.
  void append(const message& other, std::size_t offset, std::size_t length);
  /// Adds the caller's bytes by pointing at them. Keep them valid and unchanged until the call or
  /// reply completes.
  void lend(std::span<const std::byte> bytes);
  /// Adds one XDR word: `value` as 4 bytes in network byte order.
  void append_u32(std::uint32_t value) { wire::store32(extend(4).data(), value); }
  /// Adds an XDR hyper: `value` as 8 bytes in network byte order.
  void append_u64(std::uint64_t value) { wire::store64(extend(8).data(), value); }
  /// Adds an XDR `opaque<>` that may be placed directly: its length, the shared and marked payload,
  /// and its round-up.
  void append_placeable(buffer payload);

  /// Says that `length` bytes at `offset` are an item that may be placed directly. The offset is
  /// that of the content, after any length word. The round-up follows in the message, and is not
  /// counted. Marks go in order, 4-aligned and apart, or this throws `errc::bad_message`.
  /// A message with marks is sent as marked, whatever the binding would say.
  void mark(std::size_t offset, std::size_t length);
  /// In a reply, uses up the next Write chunk and places nothing in it. A failed READ needs this,
  /// so that later results go to the chunks that are meant for them.
  void mark_absent();

  /// Returns the length in bytes, with the RPC header and all shared or lent bytes.
  [[nodiscard]] std::size_t size() const noexcept;
  /// Returns how many separate ranges of memory make up the message.
  [[nodiscard]] std::size_t part_count() const noexcept;
  /// Returns one of those ranges, with no copy. In order they are the whole message, as writev(2)
  /// wants it.
  [[nodiscard]] std::span<const std::byte> part(std::size_t index) const;
  /// Fills `to` with the bytes from `offset` on. Bytes that were placed right there are not copied
  /// again.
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
  /// Starts `offset` bytes into the message. An offset past the end makes `ok()` false.
  explicit reader(const message& source, std::size_t offset = 0) noexcept;
  explicit reader(message&&, std::size_t = 0) = delete;

  /// True unless a read has passed the end. Check it before you trust what was read.
  [[nodiscard]] bool ok() const noexcept { return ok_; }
  /// Returns the position of the next byte, counted from the start of the message.
  [[nodiscard]] std::size_t offset() const noexcept { return total_ - remaining(); }
  /// Returns how many bytes are left. Compare a peer's length with this before you allocate for it.
  [[nodiscard]] std::size_t remaining() const noexcept { return here_.size() + later_; }

  /// Reads the next XDR word, and returns it in the host's byte order.
  std::uint32_t u32() noexcept {
    if (here_.size() < 4)
      return split_u32();
    const std::uint32_t value = wire::load32(here_.data());
    here_ = here_.subspan(4);
    return value;
  }
  /// Reads the next XDR hyper, and returns it in the host's byte order.
  std::uint64_t u64() noexcept {
    const std::uint64_t high = u32();
    return (high << 32U) | u32();
  }
  /// Moves past `length` bytes without touching them. It does not skip their round-up.
  void skip(std::size_t length) noexcept;
  /// Fills `to` with the next bytes, and does not skip their round-up. Bytes that were placed right
  /// there are not copied again.
  void copy(std::span<std::byte> to) noexcept;
  /// Takes the next bytes that lie together in memory, at most `limit`, with no copy. The result is
  /// empty at the end, which is no error.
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
