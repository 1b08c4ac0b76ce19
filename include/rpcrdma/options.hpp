// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/export.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace rpcrdma {

class binding;

/// How a call's memory is opened to the peer, and closed again. See docs/registration.md.
enum class registration {
  automatic, ///< `window` where the device has sound ones, otherwise `region`.
  window,    ///< Bind a type 2 memory window; invalidate it locally or remotely.
  region,    ///< Register a memory region for the call; deregister it.
};
RPCRDMA_API const char* to_string(registration) noexcept;

/// What clients and servers have in common. A value out of range throws `errc::bad_option`.
struct connection_options {
  /// The longest Send, each way: a multiple of 1 KiB up to 256 KiB. The peer may lower it.
  std::size_t inline_size = 4096;
  /// Calls in flight to ask for or to grant: 2 to 1024. Fewer if locked memory is short.
  std::uint32_t credits = 64;
  /// The same for callbacks: 1 to 64.
  std::uint32_t backchannel_credits = 4;
  /// The longest payload, up to 16 MiB. A message may be 64 KiB longer, for its headers.
  std::size_t max_payload = std::size_t{1} << 20U;
  rpcrdma::registration registration = registration::automatic;
  /// Use Send with Invalidate where both sides can (RFC 8797).
  bool remote_invalidation = true;
  /// On `iwarp://`, ask for MPA CRCs. They are also used if the peer asks.
  bool crc = false;
  /// The IP type of service, or RoCE traffic class.
  std::optional<std::uint8_t> tos{};
  /// A client's local address, as "host" or "host:port". Empty lets the route decide.
  std::string source{};
  /// How long a connection may take to come up.
  std::chrono::milliseconds connect_timeout{10'000};
  /// Finds what may be placed in messages that have no marks, and checks the peer's chunks.
  std::shared_ptr<const rpcrdma::binding> binding{};
};

} // namespace rpcrdma
