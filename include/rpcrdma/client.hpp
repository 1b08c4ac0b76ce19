// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// The side that connects and sends calls, which RFC 8166 calls the requester.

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
class connector;
}

/// A client's hooks, and its rules for connecting again. Each hook may be empty, and runs on the
/// engine's thread.
struct client_options {
  /// The options for each connection that the client makes.
  connection_options transport{};

  /// How often to connect again after a loss, with no reply in between, before the waiting calls
  /// fail. It also caps the repeats of one call. With 0 the client ends with its first connection.
  std::uint32_t reconnect_attempts = 10;
  /// The wait before the second attempt, which then doubles each time. The first attempt is made at
  /// once.
  std::chrono::milliseconds reconnect_delay{100};
  /// The wait between attempts stops doubling here.
  std::chrono::milliseconds max_reconnect_delay{5'000};

  /// Send legal layouts that Linux servers mishandle: several Read or Write chunks, an empty Write
  /// chunk, or a data chunk beside a Long Call or a Reply chunk. Otherwise such a message travels
  /// whole in one chunk.
  bool any_layout = false;
  /// Keep one credit for calls that are `call_options::urgent`, so that they need not wait.
  bool reserve_credit = false;

  /// Serves the server's callbacks (RFC 8167); the client then reconnects even when idle. With no
  /// handler, callbacks are answered "no such program".
  request_handler on_callback{};
  /// Is told when the first connection is up, and each later one.
  std::function<void(const connection&)> on_connect{};
  /// Is told when a connection has ended, and its backchannel with it. It also runs after an
  /// attempt to connect that failed, with an empty handle.
  std::function<void(const connection&, const error&)> on_close{};

  /// On `tcp://`, connect from a port below 1024, as most NFS servers demand by default. That needs
  /// CAP_NET_BIND_SERVICE. A port in `connection_options::source` comes first.
  bool reserved_port = false;
  /// How many connections to keep to the server, from 1 to 16, as with Linux's `nconnect`. See
  /// "Several connections" in docs/api.md.
  std::uint32_t connections = 1;
};

/// A requester for one server. It belongs to its engine's thread.
///
/// Calls made before the connection is up wait for it. If the first connection fails they fail at
/// once with the cause, and the next call tries again. Each later attempt looks the server's name
/// up again, on a short-lived thread: see "A server that moves" in docs/api.md.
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

  /// Returns a message that holds a call's RPC header with a fresh XID, to append the arguments to.
  /// Throws `errc::bad_message` for a credential over 400 bytes.
  [[nodiscard]] message start_call(std::uint32_t program, std::uint32_t version,
                                   std::uint32_t procedure, wire::auth credential = wire::no_auth);

  /// Sends a whole RPC call when a credit is free. Every failure goes to the handler. Throws
  /// `errc::closed` only once the destruction of the client, or of its engine, has begun.
  call_id call(message rpc_call, const call_options& options, reply_handler on_reply);
  /// Sends a call with the default `call_options`, so with a deadline of 60 seconds.
  call_id call(message rpc_call, reply_handler on_reply);

  /// Completes a call with `errc::cancelled`, unless it is over. Giving up a sent call can close
  /// the connection: see "Deadlines and cancelling" in docs/api.md.
  void cancel(call_id id);

  /// Returns the connection that is now in use, or an empty handle if there is none. Of several, it
  /// returns one: `client_options::on_connect` is told of them all.
  [[nodiscard]] rpcrdma::connection connection() const noexcept;

private:
  std::shared_ptr<detail::connector> connector_;
};

} // namespace rpcrdma
