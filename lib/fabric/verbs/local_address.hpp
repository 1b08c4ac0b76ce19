// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The address that a listener is bound to: comparing it, and noticing that it has been deleted.

#include "engine/event_loop.hpp"

#include <rpcrdma/address.hpp>

namespace rpcrdma::fabric::verbs {

[[nodiscard]] bool is_wildcard(const endpoint& address) noexcept;
/// It ignores the port, and the scope of a link-local address: rdma_cm gives a connect request
/// another scope than its listener's, or none.
[[nodiscard]] bool is_same_host(const endpoint& left, const endpoint& right) noexcept;

/// rdma_cm ties a listener to the device that had its address at the time, and says nothing when
/// the address is deleted. If that comes back on another device, the listener would hear no one.
class address_watch {
public:
  /// `on_deletion` never runs for a wildcard, or where a sandbox forbids netlink.
  address_watch(detail::event_loop& loop, const endpoint& address, callback<> on_deletion);

private:
  void read_changes();

  endpoint address_;
  callback<> on_deletion_;
  posix::descriptor changes_;
  detail::watch watch_;
};

} // namespace rpcrdma::fabric::verbs
