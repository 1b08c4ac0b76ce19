// SPDX-License-Identifier: BSD-3-Clause
#pragma once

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

enum class log_level { debug, info, warning, error };

struct context_options {
  /// The most bytes that the pool maps, and the most that are registered with devices. With 0 the
  /// pool has 256 MiB, and registrations also stay below RLIMIT_MEMLOCK.
  std::size_t memory = 0;
  /// Gets one line per event, never one per good call, on the thread of the engine concerned.
  std::function<void(log_level, std::string_view)> log{};
};

/// One figure, summed over a context's engines. docs/api.md lists the names, which are stable.
struct counter {
  const char* name;
  const char* help;
  std::uint64_t value;
  bool is_gauge; ///< True if it can fall.
};

/// Owns the devices, the registered regions and the memory budget. One serves a process. It opens
/// nothing before the first connection or listener, so a daemon can fork first. Any thread may call
/// it, and it may be destroyed before its engines and buffers.
class RPCRDMA_API context {
public:
  /// Throws `errc::bad_option` for a budget under 64 KiB.
  explicit context(context_options options = {});
  context(const context&) = delete;
  context& operator=(const context&) = delete;
  ~context();

  /// A page-aligned buffer from the pool, with arbitrary content. Never waits: throws
  /// `errc::no_memory` when the budget is spent.
  [[nodiscard]] buffer allocate(std::size_t size);
  /// The same, but returns an empty buffer instead of throwing.
  [[nodiscard]] buffer try_allocate(std::size_t size) noexcept;
  /// Makes the application's own writable memory a buffer. It is registered once with each device
  /// that uses it. `on_release` runs after the last copy or slice has gone, on the thread that
  /// dropped it: only then may the memory be freed.
  [[nodiscard]] buffer register_region(std::span<std::byte> memory, callback<> on_release = {});

  [[nodiscard]] std::vector<counter> counters() const;
  /// One counter's value. Throws `errc::bad_option` for an unknown name.
  [[nodiscard]] std::uint64_t count(std::string_view name) const;

private:
  friend struct detail::access;
  std::shared_ptr<detail::context_state> state_;
};

} // namespace rpcrdma
