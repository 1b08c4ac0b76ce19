// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// MPA Requests and Replies on a socket.

#include "fabric/iwarp/mpa.hpp"
#include "sockets/socket.hpp"

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rpcrdma::fabric::iwarp {

using posix::descriptor;

/// Reads one frame, and not a byte past it.
class mpa_reader {
public:
  enum class progress : std::uint8_t { waiting, complete, closed, not_mpa };

  explicit mpa_reader(mpa_kind kind) noexcept : kind_(kind) {}

  /// Takes what the socket has. `out` is set when the frame is complete.
  [[nodiscard]] progress read(const descriptor& socket, mpa_frame& out);

private:
  mpa_kind kind_;
  std::vector<std::byte> bytes_;
};

/// Sends the first bytes on a socket, for which it always has room. False if the peer has gone.
bool send_mpa(const descriptor& socket, const mpa_frame& frame);
void send_rejection(const descriptor& socket, const mpa_frame& request,
                    std::span<const std::byte> private_data = {});

} // namespace rpcrdma::fabric::iwarp
