// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "fabric/fabric.hpp"
#include "transport/chunk_offer.hpp"
#include "transport/reply_writer.hpp"

#include <rpcrdma/connection.hpp>

namespace rpcrdma::detail {

enum class exchange_state : std::uint8_t {
  checking,         ///< The responder is looking at it. It waits for nothing.
  awaiting_memory,  ///< It is in the `admission_queue`.
  reading,          ///< RDMA Reads are fetching its chunks, or the rest of its record is due.
  with_application, ///< A `request` owns it, on any thread.
  replying,         ///< The reply is posted, and holds memory or has an `on_done`.
};

/// What the application did with a request.
enum class disposition : std::uint8_t { reply, discard, drop };

/// What a call asks of the `admission_queue`, in bytes.
struct memory_need {
  std::size_t arguments = 0;
  std::size_t reply = 0;
};

/// One received call and its reply.
///
/// Its `request_table` owns it in every state but `with_application`. In that one, the engine's
/// thread touches only its list link and `reply_pin`, and the request's thread only the rest. It
/// comes back directly if the application answers on the engine's thread, or else by the mailbox.
struct exchange final : list_link<exchange>, mailbox_entry, fabric::completion {
  rpcrdma::connection via;
  exchange_state state = exchange_state::checking;
  bool is_plain = true; ///< It has no chunks, and needs no memory from the pool.
  std::uint32_t xid = 0;
  message call;
  wire::call_header header;
  std::size_t reply_room = 0;

  // The call's chunks, and the memory that the `admission_queue` reserved for them.
  chunk_offer offer;
  memory_need need;
  std::size_t reserved = 0;
  buffer arguments;
  fabric::pin arguments_pin;
  reply_space space;
  fabric::pin reply_pin;

  detail::disposition disposition = disposition::drop;
  message answer;
  callback<const error&> on_done;
  error failure;
  reply_writer writer;
  exchange* next_spare = nullptr;

  /// Fills in `header` from `call`, which is not empty.
  [[nodiscard]] wire::status decode_header() noexcept;
  /// Hands it back to its table. Any thread.
  void hand_back(detail::disposition decided) noexcept;
  void unpin() noexcept;
  /// Makes it plain again.
  void drop_payloads() noexcept;
  /// Frees it, and runs `on_done`. It is off its list, and unpinned.
  void retire(const error& outcome);

  void deliver() override;
  void on_complete() override;

private:
  void send_home() noexcept;
  void recycle() noexcept;
};

} // namespace rpcrdma::detail
