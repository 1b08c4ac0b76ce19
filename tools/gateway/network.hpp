// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Addresses as the gateway needs them: for --allow, and for --proxy-protocol. No I/O.

#include <rpcrdma/address.hpp>

#include <cstddef>
#include <string_view>
#include <vector>

namespace rpcrdma::gateway {

/// A range of IPv4 addresses, or of IPv6 addresses. No range holds both.
class network {
public:
  /// Takes "192.0.2.0/24", "2001:db8::/32" or one address. Throws `errc::bad_option`.
  explicit network(std::string_view text);

  [[nodiscard]] bool contains(const endpoint& peer) const noexcept;

private:
  endpoint base_;
  std::size_t prefix_ = 0;
};

[[nodiscard]] bool is_loopback(const endpoint& address);

/// The PROXY protocol's version 2 header, for a stream from `client` to `listener`.
[[nodiscard]] std::vector<std::byte> proxy_header(const endpoint& client, const endpoint& listener);

} // namespace rpcrdma::gateway
