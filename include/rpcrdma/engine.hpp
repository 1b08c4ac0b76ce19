// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// The event loop that clients and servers run on.

#include <rpcrdma/callback.hpp>
#include <rpcrdma/context.hpp>

#include <chrono>
#include <cstddef>
#include <memory>

namespace rpcrdma {

namespace detail {
class event_loop;
}

/// The options of an engine, which trade CPU time for latency.
struct engine_options {
  /// How long the `run` calls go on polling after the last event, before they sleep.
  std::chrono::microseconds spin{0};
  /// As the value of `spin`, this makes the engine never sleep, so it takes a whole core.
  static constexpr std::chrono::microseconds always = std::chrono::microseconds::max();
};

/// An event loop. One thread of the application drives it, and is "the engine's thread". That
/// thread's credentials must never change once it has used `rdma://`. It starts no thread, except
/// to look a server's name up again for a client that reconnects.
///
/// Every handler runs inside `poll` or a `run` call, which a handler must not call in turn. An
/// exception from a handler comes out of that call, and leaves the engine usable. Handlers
/// that are due also run inside the destructor of the engine, or of a client or server on it.
class RPCRDMA_API engine {
public:
  /// Makes an engine, which does nothing until a thread drives it. Any thread may do this, and
  /// `owner` may be destroyed first.
  explicit engine(context& owner, engine_options options = {});
  engine(const engine&) = delete;
  engine& operator=(const engine&) = delete;
  /// Closes what is still open on this engine, and completes its calls. No thread may be driving
  /// it.
  ~engine();

  /// Handles events, and sleeps between them, until `stop` is called.
  void run();
  /// Handles events until `stop` is called or `duration` has passed.
  void run_for(std::chrono::nanoseconds duration);
  /// Waits at most `limit` for events, and handles one batch. Returns how many there were.
  std::size_t run_once(std::chrono::nanoseconds limit = std::chrono::nanoseconds::max());

  /// Returns a descriptor for an event loop of the application's own. It is readable whenever
  /// `poll` has work. The engine owns it, so do not read or close it.
  [[nodiscard]] int descriptor();
  /// Handles one batch without waiting, and returns how many events there were.
  std::size_t poll();

  /// Ends the current `run` call, or else the next one. Any thread may call this, and so may a
  /// signal handler.
  void stop() noexcept;
  /// Has the engine's thread run `task` later. Any thread may call this, so it is the way for other
  /// threads to reach a client or a server.
  void post(callback<> task);

private:
  friend struct detail::access;
  std::unique_ptr<detail::event_loop> loop_;
};

} // namespace rpcrdma
