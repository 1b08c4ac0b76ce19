// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

namespace rpcrdma::cli {

/// Writes to a descriptor on a thread of its own, so that no caller waits for whoever reads it.
/// O_NONBLOCK could not do that: it has no effect on files, and it would also reach every other
/// process that shares the pipe or terminal.
class background_writer {
public:
  /// Text is dropped while this many bytes are waiting.
  static constexpr std::size_t capacity = std::size_t{256} << 10U;

  /// The writer lasts as long as the process, since its thread may never return from `write`.
  static background_writer& start(int descriptor);

  /// Queues whole lines, or drops them. Any thread.
  void write(std::string lines);
  /// Waits until nothing is queued, or until the deadline.
  void flush(std::chrono::steady_clock::time_point deadline);
  /// The lines that found the queue full, or could not be written.
  [[nodiscard]] std::uint64_t dropped() const;

private:
  explicit background_writer(int descriptor) noexcept : descriptor_(descriptor) {}
  [[noreturn]] void run();

  int descriptor_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::string> queue_;
  std::size_t waiting_bytes_ = 0; ///< Includes the text that is being written.
  std::uint64_t dropped_ = 0;
};

} // namespace rpcrdma::cli
