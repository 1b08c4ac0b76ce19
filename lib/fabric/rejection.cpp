// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rejection.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <algorithm>

namespace rpcrdma {
namespace {

constexpr std::string_view server_full_on_the_wire = "server full";
constexpr std::string_view server_full_cause =
    "the server is full: it has reached its limit of connections";
constexpr std::string_view plain_rejection_cause = "the listener rejected it";

} // namespace

std::span<const std::byte> fabric::server_full_private_data() noexcept {
  return std::as_bytes(std::span(server_full_on_the_wire));
}

// It searches, because InfiniBand pads private data, and an iWARP driver may leave the two words of
// RFC 6581 before it.
bool fabric::says_server_full(std::span<const std::byte> private_data) noexcept {
  return !std::ranges::search(private_data, server_full_private_data()).empty();
}

std::string_view fabric::describe_rejection(std::span<const std::byte> private_data) noexcept {
  return says_server_full(private_data) ? server_full_cause : plain_rejection_cause;
}

refusal refusal_of(const error& failure) noexcept {
  const auto says = [&failure](std::string_view cause) {
    return failure == errc::refused && failure.detail().find(cause) != std::string::npos;
  };
  if (says(server_full_cause))
    return refusal::server_full;
  return says(plain_rejection_cause) ? refusal::rejected : refusal::unexplained;
}

} // namespace rpcrdma
