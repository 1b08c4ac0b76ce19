// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "doctor/machine.hpp"

#include <set>

namespace rpcrdma::doctor {

enum class wire_kind { infiniband, roce, iwarp, other };
[[nodiscard]] const char* name_of(wire_kind kind);

/// One port of an RDMA device, as sysfs has it.
struct rdma_port {
  std::string device;
  unsigned number = 0;
  wire_kind kind = wire_kind::other;
  std::string state{};          ///< Such as "ACTIVE", "DOWN" or "INIT".
  std::set<std::string> gids{}; ///< As IP addresses. On RoCE, that is what they are.
  /// The network interfaces whose addresses lead here. VLANs come after their parent.
  std::set<std::string> interfaces{};

  [[nodiscard]] bool is_active() const { return state.starts_with("ACTIVE"); }
};

[[nodiscard]] std::vector<rdma_port> read_ports(const machine& host);

} // namespace rpcrdma::doctor
