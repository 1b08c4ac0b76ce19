// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Closes a connection whose peer holds up its transfers, since those hold memory that others need.
// docs/limits.md gives the two time limits, under "Clients that stall".

#include "transport/exchange.hpp"

#include <chrono>

namespace rpcrdma::detail {

class channel;

class transfer_watch {
public:
  transfer_watch(channel& via, std::chrono::milliseconds stall_timeout);

  /// The call's arguments, or its reply, are on their way.
  void add(exchange& call, exchange_state state);
  /// They have arrived. The caller then takes the call off this list.
  void note_finished(const exchange& call) noexcept;
  /// The connection has ended. Gives the table the calls whose transfers had not finished.
  void close() noexcept;

private:
  [[nodiscard]] bool blocks_others() noexcept;
  void check_progress();

  channel* via_;
  std::chrono::milliseconds tick_;
  intrusive_list<exchange> moving_; ///< The oldest first.
  unsigned stalled_ticks_ = 0;      ///< Since any transfer finished.
  unsigned blocking_ticks_ = 0;     ///< In which others waited, since the oldest transfer finished.
  timer ticker_;
};

} // namespace rpcrdma::detail
