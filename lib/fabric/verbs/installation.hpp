// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What stands between a device that the kernel has and a process: its node, and its provider.

#include <string>

namespace rpcrdma::fabric::verbs {

/// Whether the kernel has an RDMA device. Asking loads no module.
[[nodiscard]] bool has_devices();

/// What keeps this process from a device that the kernel has. Empty if nothing does.
[[nodiscard]] std::string installation_fault();

} // namespace rpcrdma::fabric::verbs
