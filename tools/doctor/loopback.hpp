// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Where the trials of a device run: one engine, which listens on a local address and connects to
// itself there.

#include <rpcrdma/rpcrdma.hpp>

#include <chrono>
#include <functional>
#include <optional>
#include <string>

namespace rpcrdma::doctor {

using condition = std::function<bool()>;

/// Handles the engine's events until `done`, or for as long as `limit`.
void run_engine(engine& driver, const condition& done, std::chrono::milliseconds limit);

struct loopback_options {
  url address; ///< With port 0, each listener takes a free one.
  context_options context{};
  std::chrono::milliseconds limit{5000}; ///< For each step.
  /// Is told what each step is about to do, in words that follow "while".
  std::function<void(const std::string&)> on_step{};
  /// Is given the engine before its first use.
  std::function<void(engine&)> on_engine = [](engine&) {};
  std::function<void(engine&, const condition&, std::chrono::milliseconds)> run = run_engine;
};

class loopback {
public:
  /// Looks the host up. Throws `errc::bad_address`, or `errc::bad_option` for a wildcard.
  explicit loopback(loopback_options options);

  /// Throws what listening on the address would. Each trial also listens before it connects, so
  /// none ever sends to another machine.
  void require_local();

  [[nodiscard]] rpcrdma::context& context() noexcept { return context_; }
  [[nodiscard]] rpcrdma::engine& engine() noexcept { return engine_; }
  /// Where to listen. The host is numeric.
  [[nodiscard]] const url& address() const noexcept { return options_.address; }
  [[nodiscard]] std::chrono::milliseconds limit() const noexcept { return options_.limit; }

  /// Names the step that the waits from here on belong to.
  void begin(std::string step);
  [[nodiscard]] const std::string& step() const noexcept { return step_; }
  /// Handles events until `done`. Throws `errc::timed_out`.
  void wait(const condition& done);

  /// Picks a free port for the next connection to come from. Other hosts and other users can reach
  /// the listener too, and this is how it tells them from us.
  [[nodiscard]] endpoint expect_connection();
  /// True for that connection. It asks twice if `auto` has to start over without windows.
  [[nodiscard]] bool admits(const endpoint& peer) const;

private:
  [[nodiscard]] endpoint try_listening(std::uint16_t port);

  loopback_options options_;
  rpcrdma::context context_;
  rpcrdma::engine engine_{context_};
  std::string step_;
  std::optional<endpoint> expected_;
};

/// Both ends of a broken connection give a cause, and often one only says that the other has gone.
/// Puts in `kept` whichever says more.
void keep_cause(error& kept, const error& latest);

} // namespace rpcrdma::doctor
