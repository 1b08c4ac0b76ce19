// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Sorts the packets of one kind of fabric into connections.

#include "conform/capture/connection.hpp"
#include "conform/capture/packet.hpp"

#include <memory>

namespace rpcrdma::conform::capture_mode {

class tracker {
public:
  virtual ~tracker() = default;

  virtual void add(const packet& next, const frame_stamp& at) = 0;
  /// Gives up on packets that were missing at the last sweep, and judges what came before
  /// `horizon`.
  virtual void sweep(std::uint64_t horizon) = 0;
  virtual void finish() = 0;

protected:
  /// Whether to be done with a connection. In a crowd, one that is idle goes too. Should it wake,
  /// it is taken for one whose start the capture lacks.
  static bool is_over(const connection& which, const capture_state& shared,
                      std::uint64_t horizon) noexcept {
    constexpr std::size_t most_connections = 4096;
    return which.last_frame() < horizon &&
           (which.has_ended() || shared.live_connections > most_connections);
  }
};

[[nodiscard]] std::unique_ptr<tracker> make_iwarp_tracker(capture_state& shared);
/// For InfiniBand's transport, which both versions of RoCE carry too.
[[nodiscard]] std::unique_ptr<tracker> make_infiniband_tracker(capture_state& shared);

} // namespace rpcrdma::conform::capture_mode
