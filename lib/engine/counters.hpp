// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>

// Names are public and stable: add to this list, never rename.
#define RPCRDMA_COUNTERS(X)                                                                        \
  X(connections_opened, "Connections that came up")                                                \
  X(connections_closed, "Connections that came up and have ended")                                 \
  X(connections_refused, "Connect requests that were turned away")                                 \
  X(calls_sent, "Calls and callbacks sent, repeats included")                                      \
  X(calls_repeated, "Calls sent again after a lost connection")                                    \
  X(calls_failed, "Calls and callbacks that completed with an error")                              \
  X(replies_received, "Replies that completed a call or a callback")                               \
  X(calls_received, "Calls and callbacks passed to a handler")                                     \
  X(replies_sent, "RPC replies sent")                                                              \
  X(errors_sent, "RDMA_ERROR messages sent")                                                       \
  X(messages_dropped, "Received messages that were ignored")                                       \
  X(read_chunks, "Read chunks that carried an item")                                               \
  X(read_chunk_bytes, "Bytes in those Read chunks")                                                \
  X(write_chunks, "Write chunks that carried an item")                                             \
  X(write_chunk_bytes, "Bytes in those Write chunks")                                              \
  X(long_calls, "Calls that travelled in a position-zero Read chunk")                              \
  X(long_replies, "Replies that travelled in a Reply chunk")                                       \
  X(bytes_staged, "Chunk bytes copied into the pool instead of being registered")                  \
  X(memory_waits, "Times that a call or request waited for memory")                                \
  X(credit_waits, "Calls and callbacks that waited for a credit")                                  \
  X(windows_bound, "Memory windows bound for a call")                                              \
  X(local_invalidations, "Keys ended by LOCAL_INV")                                                \
  X(remote_invalidations, "Keys ended by the peer's Send with Invalidate")                         \
  X(invalidations_sent, "Replies sent by Send with Invalidate")                                    \
  X(regions_exposed, "Memory regions registered for a call")                                       \
  X(log_lines_suppressed, "Lines about peers that came too fast to be logged")

namespace rpcrdma::detail {

enum class stat : std::uint8_t {
#define RPCRDMA_ENUMERATOR(name, help) name,
  RPCRDMA_COUNTERS(RPCRDMA_ENUMERATOR)
#undef RPCRDMA_ENUMERATOR
      end
};

/// One engine's counters. Only its thread writes them, so adding needs no locked instruction.
class counter_block {
public:
  static constexpr auto size = static_cast<std::size_t>(stat::end);

  void add(stat which, std::uint64_t amount) noexcept {
    auto& value = values_[static_cast<std::size_t>(which)];
    value.store(value.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }
  [[nodiscard]] std::uint64_t get(std::size_t index) const noexcept {
    return values_[index].load(std::memory_order_relaxed);
  }

private:
  std::array<std::atomic<std::uint64_t>, size> values_{};
};

} // namespace rpcrdma::detail
