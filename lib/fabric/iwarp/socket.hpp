// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The TCP sockets under iWARP. All are non-blocking.

#include "posix/descriptor.hpp"

#include <rpcrdma/address.hpp>
#include <rpcrdma/error.hpp>

#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace rpcrdma::fabric::iwarp {

using posix::descriptor;

/// "iwarp://192.0.2.1:20049".
[[nodiscard]] std::string url_of(const endpoint& address);

/// Each throws `exception` with the cause.
[[nodiscard]] descriptor listen_on(const endpoint& local, std::optional<std::uint8_t> tos);
[[nodiscard]] descriptor start_connecting(const endpoint& peer,
                                          const std::optional<endpoint>& source,
                                          std::optional<std::uint8_t> tos);
/// Sets the options that a connection needs.
void tune(const descriptor& socket, const endpoint& peer, std::optional<std::uint8_t> tos);

/// How `start_connecting` ended, once the socket is writable.
[[nodiscard]] error connect_result(const descriptor& socket, const endpoint& peer);
[[nodiscard]] endpoint local_address(const descriptor& socket) noexcept;
/// The most data that TCP now puts in one segment. It follows the path MTU, and on loopback it
/// starts at half of its final size.
[[nodiscard]] std::size_t effective_mss(const descriptor& socket) noexcept;
[[nodiscard]] bool is_loopback(const endpoint& address);

/// Whether a call that failed with this errno is only to be tried again later.
constexpr bool is_transient(int number) noexcept { return number == EAGAIN || number == EINTR; }

} // namespace rpcrdma::fabric::iwarp
