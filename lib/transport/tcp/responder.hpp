// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Receives a server's calls, or a client's callbacks, on one TCP connection, for a `request_table`.
//
// It holds at most `credits` calls, each from its head until its reply has left, and takes no more
// while several long replies wait for the socket. Memory comes from the same `admission_queue` as
// on RDMA: first for a record that is not small, and then for the reply that the binding expects. A
// callback waits for neither.

#include "engine/ring.hpp"
#include "transport/admission_queue.hpp"
#include "transport/request_table.hpp"
#include "transport/transfer_watch.hpp"
#include "wire/record_marking.hpp"

namespace rpcrdma::detail::tcp {

class channel;

class responder final : private reply_sender {
public:
  responder(channel& via, std::chrono::milliseconds stall_timeout);

  /// Whether the connection may hold one more call.
  [[nodiscard]] bool has_room() const noexcept {
    return requests_->unanswered() + leaving_.size() < most_calls_ &&
           leaving_bytes_ < most_leaving_bytes_ && evicted_ == nullptr;
  }
  /// A small call that has arrived whole, and has room.
  void on_call(std::span<const std::byte> record);
  /// The parser's event `head` for any other call. If it returns false, the call has to wait, and
  /// the channel asks again after `channel::retry_reading`.
  [[nodiscard]] bool begin_call(wire::record_parser& parser);
  void end_call(std::size_t size);

  /// Some of what was queued may have left.
  void on_written();
  /// The socket has been closed. Gives the table its calls back.
  void close();

private:
  struct leaving_reply {
    exchange* call = nullptr;
    std::uint64_t end = 0; ///< In the stream.
  };

  void send_reply(exchange& call) override;
  void reclaim(exchange& call) noexcept override;

  exchange& open(std::uint32_t xid);
  void take_record_memory(exchange& call, std::optional<std::size_t> size);
  void on_verdict(exchange& call, const error& refusal);
  void dispatch(exchange& call);
  [[nodiscard]] bool wait_for_reply_memory(exchange& call);
  void evict(exchange& call);
  void answer_system_error(exchange& call, std::string_view why);
  void refuse_long_reply(exchange& call);
  void hold_until_written(exchange& call);

  channel* via_;
  request_table* requests_;
  std::size_t most_calls_;
  std::size_t most_leaving_bytes_;
  admission_queue admission_;
  transfer_watch transfers_;

  exchange* arriving_ = nullptr; ///< The call whose record the parser is at.
  exchange* evicted_ = nullptr;  ///< No other call is taken while this one waits.
  ring<leaving_reply> leaving_;
  std::size_t leaving_bytes_ = 0;
};

} // namespace rpcrdma::detail::tcp
