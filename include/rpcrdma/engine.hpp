// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/callback.hpp>
#include <rpcrdma/context.hpp>

#include <chrono>
#include <cstddef>
#include <memory>

namespace rpcrdma {

namespace detail {
class event_loop;
}

struct engine_options {
  /// How long the `run` calls go on polling after the last event, before they sleep.
  std::chrono::microseconds spin{0};
  static constexpr std::chrono::microseconds always = std::chrono::microseconds::max();
};

/// An event loop. It starts no thread: one thread of the application drives it, and is "the
/// engine's thread". That thread's credentials must never change once it has used `rdma://`.
///
/// Every handler runs inside `poll` or a `run` call, which a handler must not call in turn. An
/// exception from a handler comes out of that call, and leaves the engine usable. Handlers
/// that are due also run inside the destructor of the engine, or of a client or server on it.
class RPCRDMA_API engine {
public:
  explicit engine(context& owner, engine_options options = {});
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;
  /// Closes what is still open on this engine, and completes its calls.
  ~engine();

  /// Handles events until `stop`.
  void run();
  /// Handles events until `stop`, or for this long.
  void run_for(std::chrono::nanoseconds duration);
  /// Waits at most `limit` for events, and handles one batch. Returns how many there were.
  std::size_t run_once(std::chrono::nanoseconds limit = std::chrono::nanoseconds::max());

  /// For a loop of the application's own: it is readable whenever `poll` has work.
  [[nodiscard]] int descriptor();
  /// Handles one batch without waiting, and returns how many events there were.
  std::size_t poll();

  /// Ends the current `run` call, or else the next. Any thread, and signal handlers.
  void stop() noexcept;
  /// Runs `task` on the engine's thread, later. Any thread.
  void post(callback<> task);

private:
  friend struct detail::access;
  std::unique_ptr<detail::event_loop> loop_;
};

} // namespace rpcrdma
