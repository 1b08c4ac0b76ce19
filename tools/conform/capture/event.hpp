// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What one side of a connection did, in terms that are the same on every fabric.

#include "conform/xdr.hpp"

#include <rpcrdma/wire.hpp>

#include <algorithm>
#include <chrono>
#include <optional>

namespace rpcrdma::conform::capture_mode {

using nanoseconds = std::chrono::nanoseconds;

/// A packet's place in the capture.
struct frame_stamp {
  std::uint64_t frame = 0; ///< Counted from 1, as Wireshark does.
  nanoseconds time{};
  /// It was first sent no later than this. That is before `time` if a later packet, or an
  /// acknowledgement, was captured ahead of it.
  nanoseconds earliest{};

  /// Whether this certainly happened after `other`. A mirror port, or an adapter with several
  /// queues, can swap packets that travel in opposite directions, so a close call does not count.
  [[nodiscard]] bool is_after(const frame_stamp& other) const noexcept {
    constexpr std::chrono::microseconds skew{10};
    return frame > other.frame && earliest > other.time + skew;
  }
};

/// Bytes on the wire, of which the capture may hold only the first.
struct extent {
  byte_view held;
  std::size_t size = 0;

  [[nodiscard]] bool is_whole() const noexcept { return held.size() == size; }
  [[nodiscard]] extent first(std::size_t count) const noexcept {
    return {held.first(std::min(count, held.size())), std::min(count, size)};
  }
  [[nodiscard]] extent after(std::size_t count) const noexcept {
    return {held.subspan(std::min(count, held.size())), size - std::min(count, size)};
  }
  /// A big-endian number of up to 4 bytes. The caller checks that they are held.
  [[nodiscard]] std::uint32_t number(std::size_t at, std::size_t width) const noexcept {
    std::uint32_t value = 0;
    for (const std::byte each : held.subspan(at, width))
      value = (value << 8U) | std::to_integer<std::uint32_t>(each);
    return value;
  }
};

/// A Send, put together from its packets.
struct captured_send {
  /// Enough for any transport header and any call that has chunks.
  static constexpr std::size_t most_kept = 8192;

  bytes head;
  std::size_t size = 0;
  std::optional<wire::remote_key> invalidated{};

  [[nodiscard]] bool is_whole() const noexcept { return head.size() == size; }
  void append(extent more) {
    if (is_whole()) {
      const byte_view kept = more.first(most_kept - head.size()).held;
      head.insert(head.end(), kept.begin(), kept.end());
    }
    size += more.size;
  }
};

struct event {
  enum class type {
    send,
    write,
    read,
    gap, ///< The capture lacks some of what this side did before `at`.
    end, ///< This side stopped, so nothing can be missing before it.
  };

  type kind = type::gap;
  frame_stamp at;
  wire::segment target{}; ///< Of a Write or a Read.
  captured_send send{};
};

} // namespace rpcrdma::conform::capture_mode
