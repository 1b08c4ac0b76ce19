// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// URLs, which say where to listen or connect, and the IP addresses that they resolve to.

#include <rpcrdma/export.h>

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace rpcrdma {

/// The part of a URL before `://`, which chooses the transport. The library never falls back from
/// one scheme to another.
enum class scheme {
  rdma,  ///< An RDMA device, through libibverbs and librdmacm.
  iwarp, ///< iWARP on a TCP socket, in this library.
  tcp,   ///< Ordinary ONC RPC with record marking. docs/tcp.md says what differs from RDMA.
};

/// An IPv4 or IPv6 address with a port. It is a plain value, which any thread may copy and read.
class RPCRDMA_API endpoint {
public:
  /// Holds no address: its family is AF_UNSPEC and its port is 0.
  endpoint() noexcept = default;
  /// Copies an AF_INET or AF_INET6 address. An IPv4-mapped address becomes plain IPv4.
  explicit endpoint(const sockaddr& address) noexcept;

  /// Returns the address for bind(2) or connect(2). It lasts as long as this object.
  [[nodiscard]] const sockaddr* data() const noexcept {
    return reinterpret_cast<const sockaddr*>(&storage_);
  }
  /// Returns the length to pass with `data()`, which depends on the address family.
  [[nodiscard]] socklen_t size() const noexcept;
  /// Returns the numeric host, such as "192.0.2.1" or "2001:db8::1". No name is looked up.
  [[nodiscard]] std::string host() const;
  /// Returns the port in the host's byte order.
  [[nodiscard]] std::uint16_t port() const noexcept;
  /// Returns host and port, such as "192.0.2.1:20049" or "[2001:db8::1]:20049".
  [[nodiscard]] std::string to_string() const;

private:
  sockaddr_storage storage_{};
};

/// The parts of `scheme://host[:port][/path]`. The host is a name, an IPv4 address, or an IPv6
/// address in brackets. A string converts to this wherever one is needed.
struct RPCRDMA_API url {
  /// The transport. It is `rdma` if the text names none.
  rpcrdma::scheme scheme = scheme::rdma;
  /// A name or a numeric address, without brackets.
  std::string host;
  /// If the text has no port, this is 20049, or 2049 for `tcp`. For a listener, 0 picks a free one.
  std::uint16_t port = 20049;
  /// The text from the first slash on, or empty. The transport ignores it.
  std::string path;

  /// Has no host yet, for a caller that sets the fields itself.
  url() = default;
  /// Parses the text, and looks nothing up. Throws `errc::bad_address` with the reason.
  url(std::string_view text);
  /// Parses a C string, which must not be null. Throws `errc::bad_address`.
  url(const char* text) : url(std::string_view(text)) {}
  /// Parses a string, and keeps no reference to it. Throws `errc::bad_address`.
  url(const std::string& text) : url(std::string_view(text)) {}

  /// Returns the URL as text that parses again, always with its scheme and port.
  [[nodiscard]] std::string to_string() const;
  /// Looks the host up, which may block. The result is never empty: this throws `errc::bad_address`
  /// instead.
  [[nodiscard]] std::vector<endpoint> resolve() const;
};

} // namespace rpcrdma
