// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What only the device itself can tell.

#include "doctor/machine.hpp"

#include <rpcrdma/address.hpp>

namespace rpcrdma::doctor {

[[nodiscard]] device_details query_device(const std::string& device, unsigned port);

/// Listens on `local` for a moment, and makes one call to itself, whose argument goes by RDMA Read
/// and comes back by RDMA Write. No packet leaves the machine, and no other peer is let in.
[[nodiscard]] echo_result echo_through(const url& local, registration mode,
                                       std::chrono::milliseconds limit);

} // namespace rpcrdma::doctor
