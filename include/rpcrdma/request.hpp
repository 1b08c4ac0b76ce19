// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/callback.hpp>
#include <rpcrdma/connection.hpp>
#include <rpcrdma/message.hpp>

#include <cstddef>
#include <functional>
#include <utility>

namespace rpcrdma {

namespace detail {
struct exchange;
}

/// A received call, and the duty to answer it. It may move to any thread, and may outlive its
/// connection, server and engine. Credits return only in replies, so destroying a request
/// unanswered closes its connection. After `reply`, `discard` or a move it is empty (false), and
/// its functions throw `errc::bad_option`.
class RPCRDMA_API request {
public:
  request() noexcept = default;
  request(request&& other) noexcept : exchange_(std::exchange(other.exchange_, nullptr)) {}
  request& operator=(request other) noexcept {
    std::swap(exchange_, other.exchange_);
    return *this;
  }
  ~request() {
    if (exchange_ != nullptr)
      drop();
  }
  explicit operator bool() const noexcept { return exchange_ != nullptr; }

  [[nodiscard]] const wire::call_header& header() const;
  /// Reads from the first byte after the RPC header.
  [[nodiscard]] reader arguments() const;
  /// The call's original XDR stream, from its XID on. Each Read chunk is one part of it.
  [[nodiscard]] const message& body() const;
  [[nodiscard]] const rpcrdma::connection& connection() const;

  /// The longest reply that the peer has room for, apart from results that go by Write chunks.
  [[nodiscard]] std::size_t reply_room() const;
  /// How many Write chunks the peer offered, and how many bytes each takes (0 past the last).
  [[nodiscard]] std::size_t write_chunk_count() const;
  [[nodiscard]] std::size_t write_chunk_room(std::size_t index) const;
  /// Page-aligned memory for the reply. What the peer has room for in chunks was reserved before
  /// the handler ran. More comes from the pool, and this throws `errc::no_memory` if that is spent.
  [[nodiscard]] buffer reply_buffer(std::size_t size);

  /// An accepted reply's RPC header, to append results to.
  [[nodiscard]] message start_reply(wire::accept_status = wire::accept_status::success) const;
  /// Sends a whole RPC reply. One that does not fit the peer's room becomes ERR_CHUNK. Throws
  /// `errc::bad_message`, and keeps the request, if its XID is not the call's.
  ///
  /// `on_done` runs once the reply has gone, or cannot: lent memory is then free again. It runs on
  /// the engine's thread, or inside this call if the engine no longer exists.
  void reply(message answer, callback<const error&> on_done = {});
  /// Drops the request with no reply and keeps the connection: for a duplicate of a call that is
  /// being answered.
  void discard();

private:
  friend struct detail::access;
  void drop() noexcept;

  detail::exchange* exchange_ = nullptr;
};

/// Runs on the thread of the connection's engine.
using request_handler = std::function<void(request)>;

} // namespace rpcrdma
