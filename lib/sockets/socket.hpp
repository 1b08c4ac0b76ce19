// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The TCP sockets under `iwarp://` and `tcp://`. All are non-blocking. A `scheme` only says which
// of the two an error should name.

#include "posix/descriptor.hpp"

#include <rpcrdma/address.hpp>
#include <rpcrdma/error.hpp>

#include <sys/types.h>
#include <sys/uio.h>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace rpcrdma::sockets {

using posix::descriptor;

/// "iwarp://192.0.2.1:20049".
[[nodiscard]] std::string url_of(scheme kind, const endpoint& address);

/// Which local port a connection takes, unless its source address names one.
struct port_choice {
  bool reserved = false;       ///< One of those below 1024 that Linux's NFS client uses.
  std::uint16_t preferred = 0; ///< This one first, if it is not 0.
};

/// Each throws `exception` with the cause.
[[nodiscard]] descriptor listen_on(scheme kind, const endpoint& local,
                                   std::optional<std::uint8_t> tos);
[[nodiscard]] descriptor start_connecting(scheme kind, const endpoint& peer,
                                          const std::optional<endpoint>& source,
                                          std::optional<std::uint8_t> tos, port_choice port = {});
/// Sets the options that a connection needs.
void tune(const descriptor& socket, const endpoint& peer, std::optional<std::uint8_t> tos);

/// Has the closing of the socket reset the connection, and drop what has not left yet.
void reset_on_close(const descriptor& socket) noexcept;

/// How `start_connecting` ended, once the socket is writable.
[[nodiscard]] error connect_result(scheme kind, const descriptor& socket, const endpoint& peer);
[[nodiscard]] endpoint local_address(const descriptor& socket) noexcept;
/// The most data that TCP now puts in one segment. It follows the path MTU, and on loopback it
/// starts at half of its final size.
[[nodiscard]] std::size_t effective_mss(const descriptor& socket) noexcept;
[[nodiscard]] bool is_loopback(const endpoint& address);

// Each of these is one system call, and returns what that does.
[[nodiscard]] ssize_t receive_into(const descriptor& socket, std::span<iovec> pieces) noexcept;
/// `first` may be empty.
[[nodiscard]] ssize_t receive_into(const descriptor& socket, std::span<std::byte> first,
                                   std::span<std::byte> second) noexcept;
[[nodiscard]] ssize_t send_from(const descriptor& socket, std::span<iovec> pieces,
                                int flags) noexcept;

/// Whether a call that failed with this errno is only to be tried again later.
constexpr bool is_transient(int number) noexcept { return number == EAGAIN || number == EINTR; }

} // namespace rpcrdma::sockets
