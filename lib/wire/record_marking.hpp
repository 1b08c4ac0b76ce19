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

using record_mark = std::array<std::byte, 4>;
/// What precedes a record that is sent as one fragment.
[[nodiscard]] record_mark mark_for(std::size_t size) noexcept;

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
    record,     ///< The record has ended, after `size()` bytes.
    too_long,   ///< The marks announce more than the limit. The stream is beyond repair.
    not_rpc,    ///< The record is neither a call nor a reply. The same.
  };

  explicit record_parser(std::size_t limit) noexcept : limit_(limit) {}

  /// Takes bytes off the front of `input`, up to the next event.
  [[nodiscard]] event consume(std::span<const std::byte>& input) noexcept;

  [[nodiscard]] record_head head() const noexcept;
  /// The record goes to `to`, from its XID on. What does not fit is passed over.
  void accept(std::span<std::byte> to) noexcept;
  /// The record's length, as far as its marks have told.
  [[nodiscard]] std::size_t size() const noexcept { return announced_; }
  /// True from `accept` to the end of the record.
  [[nodiscard]] bool in_body() const noexcept { return state_ == state::body; }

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
  std::span<std::byte> to_;
  std::size_t received_ = 0;
  std::size_t announced_ = 0;
};

} // namespace rpcrdma::wire
