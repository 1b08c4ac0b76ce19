// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Errno values and completion statuses, put into words that name a cause.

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

/// The soft limit, as "RLIMIT_MEMLOCK is 64 KiB", and how to raise it.
[[nodiscard]] std::string describe_memlock();

} // namespace rpcrdma::fabric::rc
