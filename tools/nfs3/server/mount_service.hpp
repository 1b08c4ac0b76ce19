// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nfs3/server/export_tree.hpp"
#include "nfs3/server/peer.hpp"

#include <rpcrdma/address.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace nfs3 {

/// MOUNT version 3 on TCP, on a thread of its own. It keeps no list of mounts.
class mount_service {
public:
  /// Listens on `port` at each of `hosts`, or throws. `path` is the export as the user gave it.
  mount_service(export_tree& tree, const export_rules& rules, const std::string& path,
                const std::vector<rpcrdma::endpoint>& hosts, std::uint16_t port);
  mount_service(const mount_service&) = delete;
  mount_service& operator=(const mount_service&) = delete;
  ~mount_service();

  [[nodiscard]] const std::vector<rpcrdma::endpoint>& addresses() const noexcept;

private:
  class listener;
  std::unique_ptr<listener> listener_;
};

} // namespace nfs3
