// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "transport/message_body.hpp"

#include <optional>
#include <span>
#include <vector>

namespace rpcrdma::detail {

/// A responder's own, checked copy of the chunk lists in a call.
class chunk_offer {
public:
  /// A run of segments.
  struct chunk {
    std::size_t first = 0;
    std::size_t count = 0;
    std::size_t length = 0;   ///< Their sum.
    std::size_t position = 0; ///< Of a Read chunk.
  };

  /// Returns null, or why the lists cannot be used. `inline_size` is the payload after the header.
  [[nodiscard]] const char* take(const wire::header& header, std::size_t inline_size,
                                 std::size_t max_message);
  void clear() noexcept;

  [[nodiscard]] bool empty() const noexcept { return !taken_; }
  [[nodiscard]] bool has_room() const noexcept { return !writes_.empty() || reply_; }
  /// By position. A Long Call's position-zero chunk is first.
  [[nodiscard]] std::span<const chunk> reads() const noexcept { return reads_; }
  [[nodiscard]] std::span<const chunk> writes() const noexcept { return writes_; }
  [[nodiscard]] const std::optional<chunk>& reply() const noexcept { return reply_; }
  [[nodiscard]] std::span<wire::segment> segments(const chunk& of) noexcept {
    return std::span(segments_).subspan(of.first, of.count);
  }

  /// The size of a reply's header that echoes the Write list and the Reply chunk.
  [[nodiscard]] std::size_t echo_size() const noexcept { return echo_size_; }
  /// A key that the reply may invalidate (RFC 8797, section 4.1).
  [[nodiscard]] std::optional<wire::remote_key> key() const noexcept { return key_; }

private:
  chunk add(const wire::chunk_view& offered);
  void add_reads(const wire::list_view<wire::read_segment>& list);
  [[nodiscard]] const char* check_reads(bool long_call, std::size_t inline_size,
                                        std::size_t max_message) const noexcept;

  bool taken_ = false;
  std::vector<wire::segment> segments_;
  std::vector<chunk> reads_;
  std::vector<chunk> writes_;
  std::optional<chunk> reply_;
  std::size_t echo_size_ = wire::min_header_size;
  std::optional<wire::remote_key> key_;
  std::vector<wire::read_segment> sorted_;
};

} // namespace rpcrdma::detail
