// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/buffer.hpp>

namespace rpcrdma::detail {

/// The library's way into its public handles, which all befriend this.
struct access {
  /// Takes over one reference to `owner`.
  static buffer adopt(std::span<std::byte> bytes, region* owner) noexcept {
    return {bytes.data(), bytes.size(), owner};
  }
  /// Null for lent memory.
  static region* owner(const buffer& memory) noexcept { return memory.owner_; }
  /// For a buffer that owns nothing.
  static void resize(buffer& lent, std::size_t size) noexcept { lent.size_ = size; }

  static auto& state(auto& context) noexcept { return context.state_; }
  static auto& loop(auto& engine) noexcept { return *engine.loop_; }
  static auto& body(auto& message_or_reply) noexcept { return message_or_reply.body_; }
  static auto& channel(auto& connection) noexcept { return connection.channel_; }
  static auto& exchange(auto& request) noexcept { return request.exchange_; }
};

} // namespace rpcrdma::detail
