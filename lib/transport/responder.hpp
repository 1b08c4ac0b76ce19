// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The responder's half of RFC 8166, for one connection: a server's calls, or a client's callbacks.
//
// A call with chunks reserves its argument and reply memory in one step, before any RDMA Read, and
// holds none while it waits. A connection holds at most half of what the others leave, and those
// that wait for the pool are served in turn; a peer that stalls a transfer may keep them waiting
// for a tenth of the stall time-out. Inline calls never wait.

#include "transport/exchange.hpp"
#include "transport/memory_share.hpp"

#include <chrono>
#include <string_view>

namespace rpcrdma::detail {

class channel;

class responder final : private memory_waiter {
public:
  /// A `reverse` responder takes no chunks (RFC 8167, section 5.3).
  responder(channel& via, bool reverse, std::chrono::milliseconds stall_timeout);

  /// Receives are posted for this many calls.
  void grant(std::uint32_t credits) noexcept { credits_ = credits; }
  /// A message of the call direction. `payload` is what follows the header.
  void on_call(const wire::header& header, std::span<const std::byte> payload);
  /// Answers with RDMA_ERROR.
  void refuse(const wire::error_header& answer, std::string_view why,
              fabric::completion* done = nullptr);

  /// The application is done with a request, and the connection is open.
  void resume(exchange& call);
  void on_transfer_done(exchange& call);
  /// The queue pair has been destroyed.
  void abandon_all(const error& cause);

private:
  enum class reservation : std::uint8_t { settled, over_share, pool_spent };

  bool retry() override;
  void admit_waiting();
  reservation reserve_first();
  [[nodiscard]] error take_memory(exchange& call, std::size_t arguments, std::size_t reply);

  void fetch_arguments(exchange& call);
  void rebuild_call(exchange& call);
  [[nodiscard]] const char* check_chunks(exchange& call) const;
  void on_overrun();
  [[nodiscard]] exchange& new_exchange();
  void take_offer(exchange& call, const wire::header& header, std::size_t inline_size);
  void dispatch(exchange& call);
  void reject(exchange& call, std::string_view why);
  void answer_bad_rpc_header(exchange& call, wire::status fault);
  void send_reply(exchange& call);
  void send_chunked_reply(exchange& call);

  void start_transfer(exchange& call, exchange_state state);
  [[nodiscard]] bool blocks_others() noexcept;
  void check_progress();
  void release(exchange& call);
  void retire(exchange& call);

  channel* via_;
  bool reverse_;
  std::chrono::milliseconds stall_tick_;
  std::uint32_t credits_ = 0;
  std::uint32_t unanswered_ = 0;

  intrusive_list<exchange> waiting_; ///< For memory, in order of arrival.
  intrusive_list<exchange> moving_;  ///< With a transfer under way, the oldest first.
  intrusive_list<exchange> active_;  ///< The rest.
  /// Still holds its reference to the channel, which spares the next call two locked instructions.
  exchange* spare_ = nullptr;
  memory_share reserved_;

  unsigned stalled_ticks_ = 0;  ///< Since any transfer finished.
  unsigned blocking_ticks_ = 0; ///< In which others waited, since the oldest transfer finished.
  timer stall_timer_;
  task admission_;
};

} // namespace rpcrdma::detail
