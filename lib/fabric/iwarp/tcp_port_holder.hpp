// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/address.hpp>

#include <string>

namespace rpcrdma::fabric::iwarp {

/// Who keeps a listener off this TCP address, as far as the system shows, and how to free it.
[[nodiscard]] std::string describe_tcp_port_holder(const endpoint& wanted);

} // namespace rpcrdma::fabric::iwarp
