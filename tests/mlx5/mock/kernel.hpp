// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// A mock of Linux's uverbs and mlx5_ib, under the real libibverbs and libmlx5. It answers
// their commands, and keeps a record of what they ask for. It enforces no key, right or limit.

#include "posix/descriptor.hpp"

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>

struct ib_uverbs_ioctl_hdr;

namespace rpcrdma::test::mlx5 {

/// There is at most one at a time. An object's handle is also its number, and the index of its key.
class kernel {
public:
  struct region {
    std::uint64_t start = 0;
    std::uint64_t length = 0;
    unsigned access = 0;
  };

  /// Memory that libmlx5 shares with the card.
  struct queue {
    std::uint64_t user_handle = 0; ///< What names it in an asynchronous event.
    std::span<std::byte> buffer;
    const std::uint32_t* doorbells = nullptr;
  };

  struct completion_queue : queue {
    std::uint32_t written = 0;
  };

  /// A shared one. Its entries are a list, each of which names the next.
  struct receive_queue : queue {
    std::uint16_t next = 0;
    std::uint16_t taken = 0;
    std::uint32_t limit = 0;
  };

  /// Its buffer has the receive queue, and then the send queue.
  struct queue_pair : queue {
    std::size_t receive_bytes = 0;
    std::uint32_t completions = 0;     ///< The handle of the queue for both.
    std::uint32_t shared_receives = 0; ///< The handle of that queue, if it has one.
    std::uint32_t user_index = 0;
    ibv_qp_state state = IBV_QPS_RESET;
    std::uint32_t peer = 0;
    std::uint16_t next_send = 0; ///< Counts blocks of 64 bytes.
    std::uint16_t next_receive = 0;
  };

  kernel();
  kernel(const kernel&) = delete;
  kernel& operator=(const kernel&) = delete;
  ~kernel();

  /// Null if there is none.
  [[nodiscard]] static kernel* current() noexcept;
  /// Null if libibverbs has no provider for it.
  [[nodiscard]] ibv_context* device() const noexcept { return device_; }

  /// The pages that Linux would have pinned for the regions and queues, without the doorbells.
  [[nodiscard]] std::size_t pinned_bytes() const;
  /// Linux pins a page of doorbell records once, however many queues have theirs in it.
  [[nodiscard]] std::size_t doorbell_pages() const;
  /// Queues an asynchronous event. `element` is a queue's `user_handle`, or a port's number.
  void raise(ibv_event_type type, std::uint64_t element);
  [[nodiscard]] bool has_unread_events() const;

  // For system_calls.cpp. The last two return an errno.
  [[nodiscard]] int open_node();
  [[nodiscard]] bool is_node(int descriptor) const noexcept { return descriptor == node_; }
  [[nodiscard]] int on_write(std::span<const std::byte> command);
  [[nodiscard]] int on_ioctl(ib_uverbs_ioctl_hdr& command);

  ibv_port_state port_state = IBV_PORT_ACTIVE;
  std::map<std::uint32_t, region> regions; ///< By key.
  std::map<std::uint32_t, completion_queue> completion_queues;
  std::map<std::uint32_t, receive_queue> receive_queues;
  std::map<std::uint32_t, queue_pair> queue_pairs;

private:
  void create_completion_queue(std::span<const std::byte> request);
  void create_receive_queue(std::span<const std::byte> request);
  void create_queue_pair(std::span<const std::byte> request);
  std::uint32_t withdraw_events(const queue& destroyed);

  int node_ = -1;
  posix::descriptor events_read_;
  posix::descriptor events_written_;
  std::map<std::uint64_t, std::uint32_t> events_raised_;
  std::uint32_t last_handle_ = 0;
  ibv_context* device_ = nullptr;
};

} // namespace rpcrdma::test::mlx5
