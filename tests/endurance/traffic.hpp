// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Load in every message form, and what else the endurance tests share.

#include "transport/echo_protocol.hpp"

#include <optional>
#include <string>
#include <thread>
#include <vector>

namespace rpcrdma::test {

/// Where to listen: the words of RPCRDMA_TEST_URLS, or else iwarp:// on loopback.
[[nodiscard]] std::vector<url> urls_under_test();
[[nodiscard]] unsigned number_from_environment(const char* variable, unsigned otherwise);

/// Drives an engine until `done`. False if that takes over 30 s.
[[nodiscard]] bool drive_until(engine& driver, const std::function<bool()>& done);

/// Runs an engine for as long as it lives.
class engine_thread {
public:
  explicit engine_thread(engine& driver) : driver_(&driver), thread_([&driver] { driver.run(); }) {}
  engine_thread(const engine_thread&) = delete;
  engine_thread& operator=(const engine_thread&) = delete;
  ~engine_thread() { driver_->stop(); }

private:
  engine* driver_;
  std::jthread thread_;
};

/// The server's side of `traffic`. It needs the echo binding.
void serve_traffic(request call);

/// A client that keeps calls in flight: inline, with Read and Write chunks, in Long form, and with
/// callbacks. It checks every byte that comes back. A call that fails is not replaced.
class traffic {
public:
  static constexpr std::size_t depth = 3;
  static constexpr std::size_t forms = 7;

  traffic(engine& driver, url server, client_options options = {}, bool repeatable = false);
  traffic(const traffic&) = delete;
  traffic& operator=(const traffic&) = delete;
  ~traffic();

  /// Makes this many more calls.
  void start(std::size_t calls = SIZE_MAX);
  /// Lets those in flight finish.
  void stop() noexcept { calls_left_ = 0; }
  [[nodiscard]] bool idle() const noexcept { return in_flight_ == 0; }
  [[nodiscard]] rpcrdma::connection connection() const { return client_->connection(); }

  const url address;
  std::size_t answered = 0;
  std::vector<error> failures; ///< A wrong byte is `errc::bad_reply`.

private:
  void call_next();

  bool repeatable_;
  std::size_t calls_left_ = 0;
  std::size_t in_flight_ = 0;
  std::optional<client> client_;
};

} // namespace rpcrdma::test
