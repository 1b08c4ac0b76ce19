// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Errno values, completion statuses and asynchronous events, put into words that name a cause.

#include "fabric/rc/adapter.hpp"

#include <rpcrdma/error.hpp>

#include <infiniband/verbs.h>

#include <string>
#include <string_view>

namespace rpcrdma::fabric::rc {

/// A verbs or rdma_cm call has failed. `action` reads like "creating a queue pair on mlx5_0".
[[nodiscard]] error call_failure(std::string_view action, int number);

/// A work request has failed. `request` reads like "RDMA Write of 8 bytes".
[[nodiscard]] error completion_failure(std::string_view request, const ibv_wc& entry,
                                       const capabilities& device);

/// What an asynchronous event means for a connection. No error if the connection can go on.
[[nodiscard]] error event_failure(ibv_event_type type, std::string_view device);

} // namespace rpcrdma::fabric::rc
