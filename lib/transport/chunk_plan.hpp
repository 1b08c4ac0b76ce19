// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How a requester picks a call's form: RFC 8166, section 3.5. Sizes go in, and a plan comes out.

#include "transport/message_body.hpp"

#include <cstddef>
#include <span>

namespace rpcrdma::detail {

struct call_shape {
  const message_body* call = nullptr;
  std::span<const item> items;          ///< Those of the call that may be placed.
  std::span<const std::size_t> results; ///< How long each result that may be placed can be.
  std::size_t max_reply = 0;            ///< Without those results. 0: as much as fits inline.
  bool avoid_write_chunks = false;
};

struct plan_limits {
  std::size_t send_threshold = 0;
  std::size_t receive_threshold = 0;
  std::size_t max_message = 0;
  bool any_layout = false;
};

struct chunk_plan {
  std::span<const item> reduced; ///< Each goes in a Read chunk.
  bool long_call = false;        ///< What is left goes in a position-zero Read chunk.
  std::size_t write_chunks = 0;  ///< One for each of the first results.
  std::size_t reply_chunk = 0;   ///< Its length, or 0 for none.

  [[nodiscard]] bool is_inline() const noexcept {
    return reduced.empty() && !long_call && write_chunks == 0 && reply_chunk == 0;
  }
};

chunk_plan plan_chunks(const call_shape& shape, const plan_limits& limits) noexcept;

/// About how much memory the plan's chunks cover.
std::size_t chunk_bytes(const call_shape& shape, const chunk_plan& plan) noexcept;

/// The size of a message once these items, with their round-up, have left it.
inline std::size_t reduced_size(const message_body& whole, std::span<const item> reduced) noexcept {
  std::size_t size = whole.size;
  for (const item& each : reduced)
    size -= wire::padded(each.length);
  return size;
}

/// Calls `visit(offset, length)` for each range that stays in the stream.
void for_each_kept_range(const message_body& whole, std::span<const item> reduced, auto&& visit) {
  std::size_t from = 0;
  for (const item& each : reduced) {
    visit(from, each.offset - from);
    from = each.padded_end();
  }
  visit(from, whole.size - from);
}

/// Writes the reduced stream to `to`.
inline void copy_kept(const message_body& whole, std::span<const item> reduced, std::byte* to) {
  for_each_kept_range(whole, reduced, [&](std::size_t offset, std::size_t length) {
    to = whole.copy(offset, length, to);
  });
}

} // namespace rpcrdma::detail
