// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// One connection of a client or a server, and what its two sides agreed on.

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

/// What was settled when a connection came up. On `tcp://` both thresholds are the longest record.
struct RPCRDMA_API connection_info {
  endpoint local;                    ///< This side's address and port.
  endpoint peer;                     ///< The other side's address and port.
  std::string device;                ///< A name such as "mlx5_0", or else "iwarp" or "tcp".
  std::size_t send_threshold = 0;    ///< The longest Send that this side may post.
  std::size_t receive_threshold = 0; ///< The longest Send that the peer may post.
  /// How calls' memory is opened to the peer on this connection.
  rpcrdma::registration registration = registration::automatic;
  /// Both sides agreed to Send with Invalidate (RFC 8797).
  bool remote_invalidation = false;

  /// Returns one line for a log, with the peer, the device and what was agreed.
  [[nodiscard]] std::string to_string() const;
};

/// A copyable handle to one connection. It stays valid after the connection, its server and its
/// engine have gone. Any thread may call it, except where a function says otherwise.
class RPCRDMA_API connection {
public:
  /// Makes an empty handle, which acts as a closed connection.
  connection() noexcept = default;
  /// Two handles are equal if they name the same connection, or are both empty.
  bool operator==(const connection&) const noexcept = default;

  /// True while the connection can carry calls. One that has closed never opens again: a client
  /// that reconnects gets a new one.
  [[nodiscard]] bool is_open() const noexcept;
  /// Returns what was settled when the connection came up, also after it has ended. The reference
  /// lasts as long as this handle.
  [[nodiscard]] const connection_info& info() const noexcept;
  /// Returns how many calls from the client may be in flight now, or 0 once it is closed.
  [[nodiscard]] std::uint32_t credits() const noexcept;

  /// Returns what `set_user_data` attached, or null if nothing was.
  [[nodiscard]] std::shared_ptr<void> user_data() const noexcept;
  /// Attaches the application's own state, best in `on_connect`. It is dropped with the last handle
  /// or request. So state that itself holds one of those stays until it is replaced.
  void set_user_data(std::shared_ptr<void> data) const noexcept;

  /// Starts to close the connection, unless it has ended. Replies that have not gone yet are lost.
  void close() const;

  /// Sends a callback from a server to its client (RFC 8167). Do so only after the client has said
  /// that it is ready. On RDMA both call and reply must fit inline, and a callback is never
  /// repeated. Only the engine's thread may call this. On a closed connection, or a client's, it
  /// throws `errc::no_backchannel`, and the handler does not run.
  call_id call(message callback_call, const call_options& options, reply_handler on_reply) const;
  /// Completes a callback with `errc::cancelled`, unless it is over. Only the engine's thread may
  /// call this.
  void cancel(call_id id) const;

private:
  friend struct detail::access;
  std::shared_ptr<detail::channel> channel_;
};

} // namespace rpcrdma
