// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/export.h>

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rpcrdma {

enum class scheme {
  rdma,  ///< An RDMA device, through libibverbs and librdmacm.
  iwarp, ///< iWARP on a TCP socket, in this library.
  tcp,   ///< Ordinary ONC RPC. Tools use it; `client` and `server` refuse it.
};

/// An IPv4 or IPv6 address with a port.
class RPCRDMA_API endpoint {
public:
  endpoint() noexcept = default;
  /// Copies an AF_INET or AF_INET6 address. An IPv4-mapped address becomes plain IPv4.
  explicit endpoint(const sockaddr& address) noexcept;

  [[nodiscard]] const sockaddr* data() const noexcept {
    return reinterpret_cast<const sockaddr*>(&storage_);
  }
  [[nodiscard]] socklen_t size() const noexcept;
  [[nodiscard]] std::string host() const; ///< "192.0.2.1" or "2001:db8::1".
  [[nodiscard]] std::uint16_t port() const noexcept;
  [[nodiscard]] std::string to_string() const; ///< "192.0.2.1:20049" or "[2001:db8::1]:20049".

private:
  sockaddr_storage storage_{};
};

/// `scheme://host[:port][/path]`. The host is a name, IPv4, or IPv6 in brackets. With no scheme it
/// is `rdma`. With no port it is 20049, or 2049 for `tcp`.
struct RPCRDMA_API url {
  rpcrdma::scheme scheme = scheme::rdma;
  std::string host;
  std::uint16_t port = 20049;
  std::string path; ///< Empty, or from the first slash on. The transport ignores it.

  url() = default;
  /// Throws `exception` with `errc::bad_address`.
  url(std::string_view text);
  url(const char* text) : url(std::string_view(text)) {}
  url(const std::string& text) : url(std::string_view(text)) {}

  [[nodiscard]] std::string to_string() const;
  /// Looks the host up, which may block. Never empty: throws `errc::bad_address` instead.
  [[nodiscard]] std::vector<endpoint> resolve() const;
};

} // namespace rpcrdma
