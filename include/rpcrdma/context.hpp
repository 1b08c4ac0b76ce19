// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// What a process's engines share: devices, memory, counters and the log.

#include <rpcrdma/buffer.hpp>
#include <rpcrdma/callback.hpp>
#include <rpcrdma/error.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

namespace rpcrdma {

namespace detail {
class context_state;
}

/// How much a line of the log matters. The hook gets every line, and filters them itself.
enum class log_level {
  debug,   ///< A routine event, such as a client that leaves.
  info,    ///< An event that is worth a note, and needs no action.
  warning, ///< A peer was refused or failed, or a resource is short.
  error,   ///< A failure on this side that an operator should look into.
};

/// The options that hold for every engine of a context.
struct context_options {
  /// The most bytes that the pool maps, and the most that are registered with devices. The least is
  /// 16 pages, which is 64 KiB where a page is 4 KiB. With 0 the pool has 256 MiB, and
  /// registrations also stay below RLIMIT_MEMLOCK.
  std::size_t memory = 0;
  /// Gets one line for each event, but none for a call that goes well. It runs on the thread of the
  /// engine concerned, and the text lasts until it returns. By default nothing is logged.
  std::function<void(log_level, std::string_view)> log{};
};

/// One figure about a context's work. docs/api.md lists them all.
struct counter {
  const char* name; ///< A name such as "calls_sent", which later releases keep. It is never freed.
  const char* help; ///< Says in one line what is counted. It is never freed.
  std::uint64_t value; ///< The sum over the context's engines, including destroyed ones.
  bool is_gauge;       ///< The value is a present level, which can fall, and not a running total.
};

/// Owns the devices, the registered regions and the memory budget. One serves a process. It opens
/// nothing before the first connection or listener, so a daemon can fork first. Any thread may call
/// it, and it may be destroyed before its engines and buffers.
class RPCRDMA_API context {
public:
  /// Maps no memory and opens no device yet. Throws `errc::bad_option` for a budget that is too
  /// small.
  explicit context(context_options options = {});
  context(const context&) = delete;
  context& operator=(const context&) = delete;
  /// Engines and buffers that are still alive keep working, and the last of them frees the devices
  /// and the pool. The log hook is not called any more: this waits for any thread that is in it.
  ~context();

  /// Takes a page-aligned buffer, with arbitrary content, from the pool. It never waits for memory:
  /// when the budget is spent it throws `errc::no_memory`.
  [[nodiscard]] buffer allocate(std::size_t size);
  /// Works as `allocate` does, but returns an empty buffer instead of throwing.
  [[nodiscard]] buffer try_allocate(std::size_t size) noexcept;
  /// Makes the application's own writable memory a buffer. It is registered once with each device
  /// that uses it. `on_release` runs after the last copy or slice has gone, on the thread that
  /// dropped it: only then may the memory be freed. If it throws inside an engine's `poll` or
  /// `run`, the exception comes out of that call; anywhere else it is dropped.
  [[nodiscard]] buffer register_region(std::span<std::byte> memory, callback<> on_release = {});

  /// Returns every counter with its present value. It takes a lock and allocates, so it is not for
  /// each call.
  [[nodiscard]] std::vector<counter> counters() const;
  /// Returns the value of one counter. Throws `errc::bad_option` for an unknown name.
  [[nodiscard]] std::uint64_t count(std::string_view name) const;

private:
  friend struct detail::access;
  std::shared_ptr<detail::context_state> state_;
};

} // namespace rpcrdma
