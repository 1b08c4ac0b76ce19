// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Where cases run: an engine, time limits, and the making of raw connections.

#include "conform/link.hpp"

#include <rpcrdma/context.hpp>
#include <rpcrdma/engine.hpp>

#include <deque>
#include <functional>
#include <stdexcept>

namespace CLI {
class App;
}

namespace rpcrdma::conform {

class recorder;

struct bench_flags {
  double timeout = 5; ///< Seconds.
  std::string pcap{};
  bool crc = false;
};
/// --timeout, --pcap and --crc.
void add_bench_flags(CLI::App& app, bench_flags& flags);

/// What a wait throws, once, after a signal that `catch_interrupts` has caught.
struct interrupted : std::runtime_error {
  interrupted() : std::runtime_error("interrupted") {}
};
/// Turns the first SIGINT, SIGTERM or SIGHUP into `interrupted`, and ignores SIGPIPE.
void catch_interrupts();

/// It belongs to one thread, and outlives its links. Nothing happens on any of them except during
/// a wait. It connects to one address, or listens on one.
class bench {
public:
  explicit bench(bench_flags flags = {});
  bench(const bench&) = delete;
  bench& operator=(const bench&) = delete;
  ~bench();

  /// The time limit of a wait that names none.
  [[nodiscard]] duration timeout() const noexcept;
  /// Handles events until `done`. False if the time ran out.
  bool wait(const std::function<bool()>& done, std::optional<duration> limit = {});
  void pause(duration time);

  /// Connects as a requester. Throws `exception` with the cause.
  [[nodiscard]] std::unique_ptr<link> connect(const url& server, const link_options& options = {});

  /// Returns the address with its real port. Throws `exception` with the cause.
  url listen(const url& address);
  /// Whether a peer waits for `accept`.
  [[nodiscard]] bool has_caller() const noexcept { return !callers_.empty(); }
  /// Accepts the next peer, as a responder. Null if none came. The link may have failed already.
  [[nodiscard]] std::unique_ptr<link> accept(const link_options& options = {},
                                             std::optional<duration> limit = {});

  /// Completes the --pcap file. Throws if some of it could not be written.
  void finish_recording();

  [[nodiscard]] rpcrdma::context& context() noexcept { return context_; }
  [[nodiscard]] rpcrdma::engine& engine() noexcept { return engine_; }

private:
  [[nodiscard]] fabric::provider& provider(const url& address);
  [[nodiscard]] fabric::queue_pair_options pair_options(const link_options& options) const;
  [[nodiscard]] std::unique_ptr<link> dial(const url& server, const endpoint& address,
                                           const link_options& options);

  bench_flags flags_;
  rpcrdma::context context_;
  rpcrdma::engine engine_;
  std::unique_ptr<recorder> recorder_;
  std::optional<endpoint> server_; ///< The one of the server's addresses that has answered.
  std::deque<std::unique_ptr<fabric::connect_request>> callers_;
  std::unique_ptr<fabric::listener> listener_;
};

} // namespace rpcrdma::conform
