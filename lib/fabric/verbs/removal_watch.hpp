// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Notices the removal of a device where rdma_cm does not report it.
//
// The kernel tells a device's users of its removal one after another. rxe and siw cannot take a
// device away from a process, so when it is the turn of the verbs interface, that deletes its node
// and waits until every process has closed the device. If rdma_cm's turn comes later, as it does
// when its module was loaded first, DEVICE_REMOVAL is never sent. So we watch the nodes.

#include "engine/event_loop.hpp"

#include <infiniband/verbs.h>

#include <set>
#include <string>

namespace rpcrdma::fabric::verbs {

/// True from the moment that the device's verbs interface has been withdrawn.
[[nodiscard]] bool is_removed(const ibv_context& device) noexcept;

class removal_watch {
public:
  /// `on_removal` runs when some device has gone. Without inotify it never does.
  removal_watch(detail::event_loop& loop, callback<> on_removal);

private:
  void read_deletions();
  void check();

  detail::event_loop* loop_;
  callback<> on_removal_;
  posix::descriptor deletions_;
  detail::watch watch_;
  detail::timer recheck_;
  /// Nodes that have been deleted, and whose entries in sysfs should follow.
  std::set<std::string> suspects_;
  unsigned checks_left_ = 0;
};

} // namespace rpcrdma::fabric::verbs
