// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <chrono>
#include <cstddef>
#include <optional>
#include <vector>

namespace rpcrdma::gateway {

/// The command line, checked and resolved. Every thread reads it, and none changes it.
struct settings {
  url listen;
  url to;
  std::vector<endpoint> servers; ///< The addresses of `to`, to try in turn.
  cli::admission_flags admission;
  bool insecure = false; ///< A `tcp://` client need not come from a reserved port.
  std::optional<url> metrics;

  std::optional<endpoint> source; ///< These three are for a `tcp://` server.
  bool proxy_protocol = false;
  bool reserved_port = false;

  std::chrono::milliseconds stall_timeout{30'000};
  std::chrono::milliseconds drain_timeout{30'000};
  bool stats = false;
  cli::transport_flags transport;
  cli::thread_flags threads;

  /// The pool's size, and the longest message, as `context_options` and `connection_options` have
  /// it.
  [[nodiscard]] std::size_t memory() const noexcept {
    return transport.context.memory != 0 ? transport.context.memory : std::size_t{256} << 20U;
  }
  [[nodiscard]] std::size_t max_record() const noexcept {
    return transport.connection.max_payload + (std::size_t{64} << 10U);
  }
};

/// Runs the gateway until a signal has drained it.
void serve(const settings& config);

} // namespace rpcrdma::gateway
