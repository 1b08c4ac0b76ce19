// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Where cases run: an engine, time limits, and the making of raw connections.

#include "conform/link.hpp"
#include "conform/recorder.hpp"

#include <rpcrdma/context.hpp>
#include <rpcrdma/engine.hpp>

#include <deque>
#include <functional>
#include <stdexcept>

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace rpcrdma::conform {

struct harness_flags {
  double timeout = 5; ///< Seconds.
  std::string pcap{};
  bool crc = false;
};
/// --timeout, --pcap and --crc.
void add_harness_flags(CLI::App& app, harness_flags& flags);
/// An option for a time from a millisecond to `longest` seconds.
CLI::Option* add_seconds(CLI::App& app, const std::string& name, double& seconds, unsigned longest,
                         const std::string& help);

/// What a wait throws, once, after a signal that `catch_interrupts` has caught.
struct interrupted : std::runtime_error {
  interrupted() : std::runtime_error("interrupted") {}
};
/// Turns the first SIGINT, SIGTERM or SIGHUP into `interrupted`, and ignores SIGPIPE.
void catch_interrupts();

/// It belongs to one thread, and outlives its links. Nothing happens on any of them except during
/// a wait. It connects to one address, or listens on one.
class harness {
public:
  explicit harness(harness_flags flags = {});
  harness(const harness&) = delete;
  harness& operator=(const harness&) = delete;
  ~harness();

  /// The time limit of a wait that names none.
  [[nodiscard]] duration timeout() const noexcept;
  /// Handles events until `done`. False if the time ran out.
  bool wait(const std::function<bool()>& done, std::optional<duration> limit = {});
  void pause(duration time);

  /// Connects as a requester. Throws `exception` with the cause.
  [[nodiscard]] std::unique_ptr<link> connect(const url& server, const link_options& options = {});

  /// Rejects the peers that `admits`, if given, does not let in. Returns the address with its real
  /// port. Throws `exception` with the cause.
  url listen(const url& address, const peer_filter& admits = {});
  /// Whether a peer waits for `accept`.
  [[nodiscard]] bool has_connect_request() const noexcept { return !connect_requests_.empty(); }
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

  harness_flags flags_;
  rpcrdma::context context_;
  rpcrdma::engine engine_;
  std::unique_ptr<recorder> recorder_;
  std::optional<endpoint> server_; ///< The one of the server's addresses that has answered.
  std::deque<std::unique_ptr<fabric::connect_request>> connect_requests_;
  std::unique_ptr<fabric::listener> listener_;
};

} // namespace rpcrdma::conform
