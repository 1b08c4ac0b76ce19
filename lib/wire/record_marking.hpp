// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Record marking (RFC 5531, section 11): how RPC messages lie in a TCP stream. No I/O.

#include <rpcrdma/wire.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace rpcrdma::wire {

inline constexpr std::uint32_t last_fragment_bit = 0x8000'0000;

using record_mark = std::array<std::byte, 4>;
/// What precedes a record that is sent as one fragment.
[[nodiscard]] inline record_mark mark_for(std::size_t size) noexcept {
  record_mark mark{};
  store32(mark.data(), last_fragment_bit | static_cast<std::uint32_t>(size));
  return mark;
}

/// The length of the record that starts `bytes`, if it is all there, in one fragment, and has from
/// 8 to `limit` bytes. Otherwise 0, and it takes a `record_parser`.
[[nodiscard]] inline std::size_t whole_record_size(std::span<const std::byte> bytes,
                                                   std::size_t limit) noexcept {
  if (bytes.size() < sizeof(record_mark))
    return 0;
  const std::size_t size = load32(bytes.data()) ^ last_fragment_bit;
  return size >= 8 && size <= limit && size <= bytes.size() - sizeof(record_mark) ? size : 0;
}

/// What the first two words of a record tell: enough to choose memory for it.
struct record_head {
  std::uint32_t xid = 0;
  wire::direction direction{};
  std::optional<std::size_t> size; ///< Unknown while more fragments are to come.
};

/// Cuts a stream into records, and puts each where its owner says once its head is known.
class record_parser {
public:
  enum class event {
    need_bytes, ///< The input is used up.
    head,       ///< `head()` is known. This is repeated until `accept` is called.
    full,       ///< More follows than fits, and the owner has asked to be told. Repeated likewise.
    record,     ///< The record has ended, after `size()` bytes.
    too_long,   ///< The marks announce more than the limit. The stream is beyond repair.
    not_rpc,    ///< The record is neither a call nor a reply. The same.
  };

  /// What becomes of the bytes that do not fit the memory given.
  enum class surplus { pass_over, ask };

  explicit record_parser(std::size_t limit) noexcept : limit_(limit) {}

  /// Takes bytes off the front of `input`, up to the next event.
  [[nodiscard]] event consume(std::span<const std::byte>& input) noexcept;

  [[nodiscard]] record_head head() const noexcept;
  /// The record goes to `to`, from its XID on.
  void accept(std::span<std::byte> to, surplus rest = surplus::pass_over) noexcept;
  /// The record's next bytes go to `to` instead. This answers `full`, or comes at any other time
  /// while `in_body`.
  void redirect(std::span<std::byte> to, surplus rest = surplus::pass_over) noexcept {
    room_ = to;
    surplus_ = rest;
  }
  /// The record's length, as far as its marks have told.
  [[nodiscard]] std::size_t size() const noexcept { return announced_; }
  /// True from `accept` to the end of the record.
  [[nodiscard]] bool in_body() const noexcept { return state_ == state::body; }
  [[nodiscard]] bool is_between_records() const noexcept { return state_ == state::between; }

  /// Where the stream's next bytes belong, if that is known. Bytes that are read straight into it
  /// are reported to `filled`, and not to `consume`.
  [[nodiscard]] std::span<std::byte> window() const noexcept;
  void filled(std::size_t count) noexcept;

private:
  enum class state { between, head, offered, body };

  void take_mark(std::span<const std::byte>& input) noexcept;
  void take_content(std::span<const std::byte>& input) noexcept;

  std::size_t limit_;
  state state_ = state::between;

  record_mark mark_{};
  std::size_t mark_bytes_ = 0;
  std::size_t fragment_left_ = 0;
  bool last_fragment_ = false;

  std::array<std::byte, 8> head_{};
  std::span<std::byte> room_; ///< What is left of the memory for this record.
  surplus surplus_ = surplus::pass_over;
  std::size_t announced_ = 0;
};

} // namespace rpcrdma::wire
