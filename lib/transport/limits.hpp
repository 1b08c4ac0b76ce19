// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/address.hpp>
#include <rpcrdma/client.hpp>
#include <rpcrdma/options.hpp>
#include <rpcrdma/server.hpp>

#include <cstddef>

namespace rpcrdma::detail {

// What a responder accepts in one message. Linux sends at most 1 chunk per list and 259 segments.
inline constexpr std::size_t max_chunks_per_list = 64;
inline constexpr std::size_t max_segments_per_message = 1024;

/// What a requester sends in one chunk (RFC 8267, section 6.4.2).
inline constexpr std::size_t max_segments_per_chunk = 16;

inline std::size_t max_message(const connection_options& options) noexcept {
  return options.max_payload + (std::size_t{64} * 1024);
}

/// Each throws `errc::bad_option`, with the name of the option that is out of range.
void validate(const connection_options& options);
void validate(const client_options& options);
void validate(const server_options& options);
/// The addresses that `connection_options::source` names. Throws `errc::bad_address`.
[[nodiscard]] std::vector<endpoint> resolve_source(const std::string& text);

} // namespace rpcrdma::detail
