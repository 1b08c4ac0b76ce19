// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <string>

namespace rpcrdma::fabric::iwarp {

/// Who listens on this TCP port, as far as the system shows, and how to free it.
[[nodiscard]] std::string describe_tcp_port_holder(std::uint16_t port);

} // namespace rpcrdma::fabric::iwarp
