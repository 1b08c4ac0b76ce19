// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/address.hpp>
#include <rpcrdma/call.hpp>
#include <rpcrdma/options.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

namespace rpcrdma {

namespace detail {
class channel;
}

/// What was settled when a connection came up.
struct RPCRDMA_API connection_info {
  endpoint local;
  endpoint peer;
  std::string device;                ///< Such as "mlx5_0"; "iwarp" for the embedded fabric.
  std::size_t send_threshold = 0;    ///< The longest Send that this side may post.
  std::size_t receive_threshold = 0; ///< The longest Send that the peer may post.
  rpcrdma::registration registration = registration::automatic; ///< The mode in use.
  bool remote_invalidation = false;                             ///< Both sides agreed to it.

  /// One line for a log.
  [[nodiscard]] std::string to_string() const;
};

/// A copyable handle to one connection. It stays valid after the connection, its server and its
/// engine have gone. Any thread may call it, except where a function says otherwise.
class RPCRDMA_API connection {
public:
  /// A handle to nothing, which acts as a closed connection.
  connection() noexcept = default;
  bool operator==(const connection&) const noexcept = default;

  [[nodiscard]] bool is_open() const noexcept;
  [[nodiscard]] const connection_info& info() const noexcept;
  /// How many forward calls may be in flight now.
  [[nodiscard]] std::uint32_t credits() const noexcept;

  /// The application's own state, best set in `on_connect`. It is dropped with the last handle or
  /// request, so state that itself holds one of those stays until it is replaced.
  [[nodiscard]] std::shared_ptr<void> user_data() const noexcept;
  void set_user_data(std::shared_ptr<void> data) const noexcept;

  /// Starts closing. Replies that have not gone yet are lost.
  void close() const;

  /// Sends a callback from a server to its client (RFC 8167). The application does so only after
  /// the client has said that it is ready. Call and reply must fit inline, and a callback is never
  /// repeated. The engine's thread only. On a closed connection, or a client's, this throws
  /// `errc::no_backchannel`, and the handler does not run.
  call_id call(message callback_call, const call_options& options, reply_handler on_reply) const;
  /// Completes a callback with `errc::cancelled`, unless it is over. The engine's thread only.
  void cancel(call_id id) const;

private:
  friend struct detail::access;
  std::shared_ptr<detail::channel> channel_;
};

} // namespace rpcrdma
