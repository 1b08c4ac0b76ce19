// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// What goes with a call that is sent, and the reply that comes back.

#include <rpcrdma/callback.hpp>
#include <rpcrdma/error.hpp>
#include <rpcrdma/message.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

namespace rpcrdma {

class connection;

/// Says for one call how much room its reply needs, and how long to wait for it.
struct call_options {
  /// The longest that the reply can be, RPC header included, apart from `results`. The library adds
  /// room for a verifier. With 0 the binding decides; with no binding, the reply must fit inline.
  std::size_t max_reply = 0;
  /// Memory for the results that may be placed, in order, each as long as its result can be. With a
  /// binding and none given, it comes from the pool. A short result may arrive inline all the same,
  /// and on `tcp://` any may. The span is only read during `call`.
  std::span<const buffer> results{};
  /// How long the call may take before it fails with `errc::timed_out`. The time counts from
  /// `call`. For a call made in a handler, it counts from the end of that batch of events, when the
  /// call can first leave. `nanoseconds::max()` means no deadline.
  std::chrono::nanoseconds timeout = std::chrono::seconds(60);
  /// After a lost connection the call may be sent again, with the same XID.
  bool repeatable = false;
  /// The call goes ahead of those that wait, and may use the credit that
  /// `client_options::reserve_credit` holds back. This is for a call that probes whether the server
  /// is alive (RFC 8267, section 6.7.2).
  bool urgent = false;
  /// The one of the client's connections that has to carry the call, as for NFSv4.1's
  /// BIND_CONN_TO_SESSION. The call fails if that connection ends, even if it is `repeatable`. With
  /// null the client chooses. It is only read during `call`.
  const connection* via = nullptr;
};

/// A received reply. Any thread may use and destroy it.
///
/// Write chunks carry no position. So without a binding, `body()` lacks each result that was placed
/// until `splice` puts it back. With a binding that has been done.
class RPCRDMA_API reply {
public:
  /// Returns the RPC header, which says whether the server accepted the call. Its verifier points
  /// into this reply, until `body()` is changed.
  [[nodiscard]] wire::reply_header header() const noexcept;
  /// Returns a reader at the first byte after the RPC header. The reply has to outlive it.
  [[nodiscard]] reader results() const& noexcept;
  /// A temporary reply would be gone before its reader is used, so this does not compile.
  [[nodiscard]] reader results() const&& = delete;
  /// Returns the RPC message, from its XID on.
  [[nodiscard]] const message& body() const noexcept { return body_; }
  /// Returns the RPC message to change or to move away, as a proxy does that sends it on.
  [[nodiscard]] message& body() noexcept { return body_; }

  /// Says that the content of the next result belongs at `offset`, after its length word. If it
  /// came by a Write chunk, this puts it and its round-up there, with no copy. If it came inline,
  /// nothing changes. Returns false if the body, or the chunk, does not agree with `length`.
  [[nodiscard]] bool splice(std::size_t offset, std::size_t length);

private:
  friend struct detail::access;
  message body_;
};

/// Runs exactly once, on the engine's thread, and never inside the call that started it. By then
/// the peer can no longer reach the call's memory. On an error the reply is empty.
using reply_handler = callback<const error&, reply>;

/// Names a call to `cancel`. It is never used again for another.
enum class call_id : std::uint64_t {};

} // namespace rpcrdma
