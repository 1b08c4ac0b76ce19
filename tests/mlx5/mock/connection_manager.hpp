// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A mock of librdmacm, whose functions connection_manager.cpp defines. Every address is on the
// mock's device, and a connect request goes to the listener that has its port.

#include "mlx5/mock/kernel.hpp"

#include <rdma/rdma_cma.h>

#include <vector>

namespace rpcrdma::test::mlx5 {

/// There is at most one at a time.
class connection_manager {
public:
  explicit connection_manager(kernel& below);
  connection_manager(const connection_manager&) = delete;
  connection_manager& operator=(const connection_manager&) = delete;
  ~connection_manager();

  /// Queues an event for the identifier that has this queue pair.
  void raise(rdma_cm_event_type type, std::uint32_t queue_pair);

  /// If set, `rdma_connect` fails with this errno.
  int connect_failure = 0;
  /// The side that accepts is not told ESTABLISHED until it calls `rdma_notify`.
  bool loses_ready_to_use = false;

  ibv_context* device;
  std::vector<rdma_cm_id*> identifiers;
};

} // namespace rpcrdma::test::mlx5
