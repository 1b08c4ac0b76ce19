// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Why a server rejects a connect request. RPC-over-RDMA defines no reasons, but every fabric can
// carry private data in a rejection: InfiniBand in its REJ message, and iWARP in an MPA Reply with
// the reject bit. Our servers put a few words there. Other peers ignore them.

#include <cstddef>
#include <span>
#include <string_view>

namespace rpcrdma::fabric {

/// The private data with which a server at its limit of connections rejects another.
[[nodiscard]] std::span<const std::byte> server_full_private_data() noexcept;
[[nodiscard]] bool says_server_full(std::span<const std::byte> private_data) noexcept;

/// The cause, for the text of the `errc::refused` that a rejection with this private data leads to.
/// `refusal_of` recognises an error by these words, also after a caller has added its own.
[[nodiscard]] std::string_view describe_rejection(std::span<const std::byte> private_data) noexcept;

} // namespace rpcrdma::fabric
