// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Gives a connection's calls the memory for their payloads, in order of arrival.
//
// A call takes the memory for its arguments and for its reply in one step, before any payload
// moves. If it took the first and then waited for the second, calls could hold the whole pool
// between them with none able to finish. A connection holds at most half of what the others leave,
// so that one busy client cannot shut the rest out. Connections that find the pool spent take
// turns.

#include "transport/exchange.hpp"
#include "transport/memory_share.hpp"

namespace rpcrdma::detail {

class channel;

class admission_queue final : private memory_waiter {
public:
  /// Gets each call as it leaves the queue: with its memory, or with why it can never have it.
  using verdict_handler = callback<exchange&, const error&>;

  admission_queue(channel& via, verdict_handler on_verdict);

  /// From now on the memory is pinned for this queue pair too.
  void pin_with(fabric::queue_pair& queues) noexcept { queues_ = &queues; }
  void add(exchange& call, memory_need need);
  /// Adds memory for its reply to a call that has that for its arguments, if it need not wait.
  [[nodiscard]] bool try_add_reply(exchange& call, std::size_t size);
  /// Takes back the memory of a call that is over.
  void reclaim(const exchange& call) noexcept;
  /// The connection has ended. Gives the table the calls that still wait.
  void close() noexcept;

private:
  enum class outcome : std::uint8_t { settled, over_share, pool_spent };

  bool retry() override;
  void admit_waiting();
  [[nodiscard]] bool is_within_share(std::size_t demand, std::size_t limit) const noexcept;
  outcome admit_first();
  outcome settle(exchange& call, const error& verdict);
  [[nodiscard]] error take_memory(exchange& call, std::size_t arguments, std::size_t reply);

  channel* via_;
  fabric::queue_pair* queues_ = nullptr;
  verdict_handler on_verdict_;
  intrusive_list<exchange> waiting_;
  memory_share reserved_;
  task admitting_;
};

} // namespace rpcrdma::detail
