// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/address.hpp>
#include <rpcrdma/call.hpp>
#include <rpcrdma/connection.hpp>
#include <rpcrdma/engine.hpp>
#include <rpcrdma/request.hpp>

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>

namespace rpcrdma {

namespace detail {
class dialer;
}

struct client_options {
  connection_options transport{};

  /// How often to connect again after a loss, with no reply in between, before the waiting calls
  /// fail. It also caps the repeats of one call. With 0 the client ends with its first connection.
  std::uint32_t reconnect_attempts = 10;
  /// The first attempt is at once. This is the wait before the second; it doubles up to the cap.
  std::chrono::milliseconds reconnect_delay{100};
  std::chrono::milliseconds max_reconnect_delay{5'000};

  /// Send legal layouts that Linux servers mishandle: several Read or Write chunks, an empty Write
  /// chunk, or a data chunk beside a Long Call or a Reply chunk. Otherwise those go in Long form.
  bool any_layout = false;
  /// Keep one credit for calls that are `urgent`.
  bool reserve_credit = false;

  /// Serves the server's callbacks (RFC 8167); the client then reconnects even when idle. With no
  /// handler, callbacks are answered "no such program".
  request_handler on_callback{};
  std::function<void(const connection&)> on_connect{};
  /// A connection has ended, and its backchannel with it. After an attempt to connect that failed,
  /// the handle is to nothing.
  std::function<void(const connection&, const error&)> on_close{};
};

/// A requester: one connection to one server at a time. It belongs to its engine's thread.
///
/// Calls made before the connection is up wait for it. If the first connection fails they fail at
/// once with the cause, and the next call tries again.
class RPCRDMA_API client {
public:
  /// Looks the host up, which may block, and starts connecting. Throws `errc::bad_address` or
  /// `errc::bad_option`.
  client(engine& driver, const url& server, client_options options = {});
  client(const client&) = delete;
  client& operator=(const client&) = delete;
  /// Closes the connection, and completes what is left with `errc::cancelled`: before it returns,
  /// or, from inside a handler, before the engine's `poll` returns. No hook runs any more.
  ~client();

  /// A call's RPC header with a fresh XID, to append arguments to.
  [[nodiscard]] message start_call(std::uint32_t program, std::uint32_t version,
                                   std::uint32_t procedure, wire::auth credential = wire::no_auth);

  /// Sends a whole RPC call when a credit is free. Every failure goes to the handler. Throws
  /// `errc::closed` only once the destruction of the client, or of its engine, has begun.
  call_id call(message rpc_call, const call_options& options, reply_handler on_reply);
  call_id call(message rpc_call, reply_handler on_reply);

  /// Completes a call with `errc::cancelled`, unless it is over. Giving up a sent call that has
  /// chunks, here or by its deadline, closes the connection first: nothing less stops a transfer.
  void cancel(call_id id);

  /// The connection now in use, or a handle to nothing.
  [[nodiscard]] rpcrdma::connection connection() const noexcept;

private:
  std::shared_ptr<detail::dialer> dialer_;
};

} // namespace rpcrdma
