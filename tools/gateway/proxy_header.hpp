// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/address.hpp>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace rpcrdma::gateway {

/// The PROXY protocol's version 2 header, for a stream from the host of `client` to `listener`.
///
/// It gives the gateway's `source_port` as the client's. An RDMA client has a new, unreserved port
/// after each reconnect, but a server finds its duplicate request cache by address and port, and
/// may ask for a reserved one.
[[nodiscard]] std::vector<std::byte> proxy_header(const endpoint& client, std::uint16_t source_port,
                                                  const endpoint& listener);

} // namespace rpcrdma::gateway
