// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A call laid out in chunks, and the checks that any reply to it has to pass.

#include "conform/message.hpp"
#include "conform/server/server_under_test.hpp"

namespace rpcrdma::conform::server_mode {

/// The lengths of a chunk's segments.
using sizes = std::vector<std::size_t>;

enum class round_up { left_out, in_last_segment, in_own_segment };

/// A Read chunk, given as the lengths of all its segments but the last, which takes the rest.
struct read_plan {
  sizes cuts{};
  round_up pad = round_up::left_out;
};

struct layout {
  std::optional<read_plan> long_call{};
  std::vector<read_plan> reads{}; ///< For the call's first items.
  std::vector<sizes> writes{};
  std::optional<sizes> reply{};
  /// Each chunk lies under one handle, with its segments in falling order of address.
  bool backwards = false;
};

/// A call that is ready to send. A case may alter `message` first.
struct offer {
  transport_message message;
  std::vector<const guarded_buffer*> buffers{};

  /// The memory that one of its segments names.
  [[nodiscard]] std::span<std::byte> memory(const wire::segment& segment) const;
  [[nodiscard]] bool owns(wire::remote_key key) const;
};

[[nodiscard]] offer lay_out(link& via, const rpc_call& call, const layout& plan);

struct answer {
  transport_message header;
  std::optional<wire::remote_key> invalidated{};
  std::vector<bytes> placed{};        ///< What each Write chunk returned.
  std::shared_ptr<const bytes> rpc{}; ///< The RPC reply. Null for RDMA_ERROR.
  wire::reply_header status{};
  xdr_reader results{{}};

  [[nodiscard]] bool is_error() const noexcept { return rpc == nullptr; }
  [[nodiscard]] bool succeeded() const noexcept { return !is_error() && status.succeeded(); }
  /// ERR_CHUNK or GARBAGE_ARGS.
  [[nodiscard]] bool is_refusal() const noexcept;
  /// Its transport header, and its RPC header wherever that came.
  [[nodiscard]] std::string describe() const;
  /// "ERR_CHUNK", or the RPC status.
  [[nodiscard]] std::string summary() const;

  /// Each of these fails the case unless the answer is so.
  void require_success() const;
  void require_chunk_error() const;
  void require_end() const; ///< All results have been read.
  void require_unused(std::size_t index) const;
  /// Reads an opaque or a string from the results: out of that Write chunk, or else inline.
  void require_item(byte_view expected, std::optional<std::size_t> index);
};

/// Gathers a reply from its chunks. Fails the case if they break a rule of RFC 8166.
[[nodiscard]] answer reassemble(const offer& call, transport_message reply);

/// Fails the case at the first difference.
void require_same(byte_view expected, byte_view actual, std::string_view what);

} // namespace rpcrdma::conform::server_mode
