// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One Send as a value that a case can read, alter and show.

#include "conform/xdr.hpp"

#include <rpcrdma/wire.hpp>

#include <optional>
#include <string>
#include <vector>

namespace rpcrdma::conform {

/// A Write chunk or the Reply chunk.
using chunk = std::vector<wire::segment>;

/// Nothing checks its fields, so it can hold what no conforming peer sends.
struct transport_message {
  std::uint32_t xid = 0;
  std::uint32_t version = wire::protocol_version;
  std::uint32_t credits = 1;
  wire::procedure proc = wire::procedure::msg;

  std::vector<wire::read_segment> reads{};
  std::vector<chunk> writes{};
  std::optional<chunk> reply{};

  wire::error_kind error = wire::error_kind::chunk; ///< Of RDMA_ERROR.
  std::uint32_t low_version = 1;                    ///< Of ERR_VERS.
  std::uint32_t high_version = 1;                   ///< Of ERR_VERS.

  bytes payload{}; ///< All that follows the header.
};

/// RDMA_MSGP gets its two alignment words, RDMA_DONE no body, and an unknown procedure the lists.
[[nodiscard]] bytes encode(const transport_message& message);
/// Nothing, unless it is a well-formed RDMA_MSG, RDMA_NOMSG or RDMA_ERROR.
[[nodiscard]] std::optional<transport_message> decode(byte_view send);

[[nodiscard]] std::uint64_t total_length(const chunk& segments) noexcept;

/// Any bytes as text: the fixed fields, then a line for each chunk and one for the RPC header.
[[nodiscard]] std::string describe(byte_view send);
[[nodiscard]] std::string describe(const transport_message& message);
/// "[0x1a2b:4096@0x7f00, ...]": each segment's handle, length and offset.
[[nodiscard]] std::string describe(const chunk& segments);
/// The header of an RPC call or reply, in one line.
[[nodiscard]] std::string describe_rpc(byte_view rpc);
/// The first bytes in hexadecimal, by words.
[[nodiscard]] std::string hex(byte_view data, std::size_t limit = 48);

} // namespace rpcrdma::conform
