// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// A call that has been received, and how to answer it.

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
  /// Makes an empty request, to move a real one into later.
  request() noexcept = default;
  /// Takes over the call and the duty to answer it, and leaves `other` empty.
  request(request&& other) noexcept : exchange_(std::exchange(other.exchange_, nullptr)) {}
  /// Takes over the call of `other`. If this held an unanswered call, its connection closes.
  request& operator=(request other) noexcept {
    std::swap(exchange_, other.exchange_);
    return *this;
  }
  /// Closes the connection if the call was neither answered nor discarded.
  ~request() {
    if (exchange_ != nullptr)
      drop();
  }
  /// True while this holds a call that still has to be answered.
  explicit operator bool() const noexcept { return exchange_ != nullptr; }

  /// Returns the decoded RPC header. The library has not checked its program or credential. It
  /// lasts until the request is answered or destroyed.
  [[nodiscard]] const wire::call_header& header() const;
  /// Returns a reader at the first byte after the RPC header. Finish with it before you answer.
  [[nodiscard]] reader arguments() const;
  /// Returns the call's original XDR stream, from its XID on. The Read chunks have been fetched,
  /// and each is one part of it. It lasts until the request is answered or destroyed.
  [[nodiscard]] const message& body() const;
  /// Returns the connection that the call came on. Copy the handle to keep it after the answer.
  [[nodiscard]] const rpcrdma::connection& connection() const;

  /// Returns the longest reply that the peer has room for, apart from results that go by Write
  /// chunks.
  [[nodiscard]] std::size_t reply_room() const;
  /// Returns how many Write chunks the peer offered. Each takes one marked result of the reply.
  [[nodiscard]] std::size_t write_chunk_count() const;
  /// Returns how many bytes fit in the Write chunk at `index`. That is 0 past the last chunk.
  [[nodiscard]] std::size_t write_chunk_room(std::size_t index) const;
  /// Takes page-aligned memory for the reply. As much as the peer has room for in chunks was
  /// reserved before the handler ran. More comes from the pool, and this throws `errc::no_memory`
  /// if that is spent. On `tcp://` it does not throw for a size within `reply_room`.
  [[nodiscard]] buffer reply_buffer(std::size_t size);

  /// Returns a message that holds the RPC header of an accepted reply, with the call's XID, to
  /// append the results to.
  [[nodiscard]] message start_reply(wire::accept_status = wire::accept_status::success) const;
  /// Sends a whole RPC reply. One that does not fit the peer's room becomes ERR_CHUNK, or on
  /// `tcp://` SYSTEM_ERR. Throws `errc::bad_message`, and keeps the request, if its XID is not the
  /// call's.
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

/// Gets each received call, on the thread of the connection's engine. The engine waits for it, so
/// move the request to another thread for slow work.
using request_handler = std::function<void(request)>;

} // namespace rpcrdma
