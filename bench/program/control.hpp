// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How `compare` directs `serve`: one more RPC program on the connection that it is given. So the
// options are typed on one side only, and no other port is open unless a comparison is running.

#include "contenders/contenders.hpp"

#include <chrono>
#include <cstdint>
#include <string>

namespace rpcrdma::bench {

inline constexpr std::uint32_t control_program = 0x2004'9001;
inline constexpr std::uint32_t control_version = 1;

enum class directive : std::uint32_t {
  begin = 1,    ///< Takes the server until this connection ends. The text describes its host.
  open = 2,     ///< Closes the last contender, and starts one. The value is its port.
  cpu_time = 3, ///< The value is the server's CPU clock, in nanoseconds.
};

/// The results of every directive.
struct control_answer {
  bool failed = false; ///< Then the text says why.
  std::uint64_t value = 0;
  std::string text{};
};

void append_answer(message& to, const control_answer& answer);
/// Overlays `local` with what `open` carries. Throws if that is malformed or out of range.
setup read_setup(reader arguments, setup local);

/// The side of `compare`. Every failure throws.
class controller {
public:
  controller(const url& server, const cli::transport_flags& transport);

  [[nodiscard]] const std::string& server_host() const noexcept { return server_host_; }
  [[nodiscard]] connection_info link() const { return client_.connection().info(); }
  /// Returns where the contender listens.
  url open(const setup& server);
  std::chrono::nanoseconds server_cpu_time();

private:
  message start(directive what);
  control_answer ask(message call);

  url address_;
  context context_;
  engine engine_;
  client client_;
  std::string server_host_;
};

} // namespace rpcrdma::bench
