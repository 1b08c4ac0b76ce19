// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Who may connect to `rpcrdma conform client`. Its export holds nothing worth guarding, but what it
// sends can crash a client. So a host that comes by accident, such as one that still has a mount of
// an earlier server at this address, has to be turned away.

#include "common/network.hpp"

#include <atomic>

namespace rpcrdma::conform::client_mode {

/// Admits this host, and the ranges given with --allow. Any thread may call it.
class admission {
public:
  /// Throws `errc::bad_option` for a range that does not parse.
  explicit admission(std::vector<std::string> ranges);

  /// Reports the first refusal on standard error, with the flag that would have let that peer in.
  [[nodiscard]] bool admits(const endpoint& peer) const;

private:
  cli::allow_list allowed_;
  mutable std::atomic<bool> has_refused_{false};
};

} // namespace rpcrdma::conform::client_mode
