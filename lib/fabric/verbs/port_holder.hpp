// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <string>

namespace rpcrdma::fabric::verbs {

/// Who listens on this rdma_cm port, and how to free it. Empty if the kernel shows no one.
[[nodiscard]] std::string describe_port_holder(std::uint16_t port);

} // namespace rpcrdma::fabric::verbs
