// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/callback.hpp>
#include <rpcrdma/error.hpp>
#include <rpcrdma/message.hpp>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>

namespace rpcrdma {

struct call_options {
  /// The longest that the reply can be, RPC header included, apart from `results`. The library adds
  /// room for a verifier. With 0 the binding decides; with no binding, the reply must fit inline.
  std::size_t max_reply = 0;
  /// Memory for the results that may be placed, in order, each as long as its result can be. With a
  /// binding and none given, it comes from the pool. A short result may arrive inline all the same.
  /// The span is only read during `call`.
  std::span<const buffer> results{};
  /// Counted from `call`, or in a handler from the end of the engine's pass, when the call can
  /// leave. `nanoseconds::max()` means no deadline.
  std::chrono::nanoseconds timeout = std::chrono::seconds(60);
  /// After a lost connection the call may be sent again, with the same XID.
  bool repeatable = false;
  /// The call goes ahead of those waiting, and may use the credit that
  /// `client_options::reserve_credit` holds back: a liveness probe (RFC 8267, section 6.7.2).
  bool urgent = false;
};

/// A received reply. Any thread may use and destroy it.
///
/// Write chunks carry no position. So without a binding, `body()` lacks each result that was placed
/// until `splice` puts it back. With a binding that has been done.
class RPCRDMA_API reply {
public:
  /// The RPC header. Its verifier points into this reply, until `body()` is changed.
  [[nodiscard]] wire::reply_header header() const noexcept;
  /// Reads from the first byte after the RPC header.
  [[nodiscard]] reader results() const& noexcept;
  [[nodiscard]] reader results() const&& = delete;
  /// The RPC message, from its XID on.
  [[nodiscard]] const message& body() const noexcept { return body_; }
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
