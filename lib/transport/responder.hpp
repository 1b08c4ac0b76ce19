// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The responder's half of RFC 8166, on one connection: credits, chunks and RDMA_ERROR. It receives
// a server's calls, or a client's callbacks, for a `request_table`.
//
// An NFS WRITE goes through it like this.
//
//  1. When the connection comes up, the channel works out the credits from the receives that the
//     fabric offers, and passes them to `grant`. Every reply and every RDMA_ERROR grants the peer
//     that number (section 3.3). On a shared receive queue a credit has no receive of its own,
//     because the peer repeats a Send that finds none.
//  2. A Send arrives. `on_call` opens an `exchange` in the table, and copies the inline bytes into
//     it, so that the receive can be posted again at once. `take_offer` checks the chunk lists.
//  3. The call waits in the `admission_queue` until its arguments and its reply have memory.
//  4. `fetch_arguments` posts an RDMA Read for each segment of the Read chunks. The
//     `transfer_watch` closes the connection if the peer does not answer them.
//  5. When the last Read completes, `rebuild_call` puts the data into the XDR stream, with no copy.
//     `check_and_dispatch` makes sure that it was an item that may be placed, and the table runs
//     the application's handler.
//  6. The application replies, from any thread, and the table calls `send_reply` on the engine's.
//     For a call that offered Write chunks, as a READ does, the `reply_writer` posts RDMA Writes
//     ahead of the Send. The Send invalidates one of the call's keys, if both sides agreed to that.
//  7. When the Send completes, the table frees the exchange, and its memory goes to the next call.
//
// A call with no chunks goes from step 2 straight to the handler, and never waits. A call that
// fails a check in steps 2 to 5 is answered with ERR_CHUNK, and the connection goes on. But a
// peer that sends a call with twice its grant unanswered loses the connection.

#include "transport/admission_queue.hpp"
#include "transport/request_table.hpp"
#include "transport/transfer_watch.hpp"

#include <chrono>
#include <string_view>

namespace rpcrdma::detail {

class rdma_channel;

class responder final : private reply_sender {
public:
  /// A client's responder takes no chunks (RFC 8167, section 5.3).
  responder(rdma_channel& via, std::chrono::milliseconds stall_timeout);

  /// Sets the credits that every reply grants.
  void grant(std::uint32_t credits) noexcept;
  /// A message of the call direction. `payload` is what follows the header.
  void on_call(const wire::header& header, std::span<const std::byte> payload);
  /// Answers with RDMA_ERROR.
  void refuse(const wire::error_header& answer, std::string_view why,
              fabric::completion* done = nullptr);
  /// The call's last RDMA Read, or its reply's Send, has completed.
  void on_transfer_done(exchange& call);
  /// The queue pair has been destroyed. Gives the table its calls back.
  void close();

private:
  void send_reply(exchange& call) override;
  void reclaim(exchange& call) noexcept override { admission_.reclaim(call); }

  void on_overrun();
  void take_offer(exchange& call, const wire::header& header, std::size_t inline_size);
  void fetch_arguments(exchange& call);
  void rebuild_call(exchange& call);
  void check_and_dispatch(exchange& call);
  [[nodiscard]] bool accept_read_chunks(exchange& call, wire::status header);
  void reject(exchange& call, std::string_view why);
  void send_chunked_reply(exchange& call);

  rdma_channel* via_;
  std::uint32_t credits_ = 0;
  admission_queue admission_;
  transfer_watch transfers_;
};

} // namespace rpcrdma::detail
