// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What a maintainer needs to know of a machine to read its self-test.

#include "doctor/machine.hpp"
#include "doctor/report.hpp"

#include <rpcrdma/context.hpp>

namespace rpcrdma::doctor {

/// The library, the kernel and this process's limits.
[[nodiscard]] std::vector<fact> describe_system(const machine& host);

/// Those that bear on the trials, as flags.
[[nodiscard]] std::string describe_options(const connection_options& link,
                                           const context_options& shared);

/// The port that has this numeric address, or nothing if none has. Two devices can share an
/// interface, so `device` is the one that rdma_cm took, once that is known.
[[nodiscard]] std::vector<fact> describe_device(const machine& host, const std::string& address,
                                                const std::string& device = {});

} // namespace rpcrdma::doctor
