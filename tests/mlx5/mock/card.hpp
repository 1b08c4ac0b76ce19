// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Reads the send queues as a ConnectX would, copies the bytes that their entries name, and writes
// the completions. That is just enough for whole calls: it checks no key, and has no wire.

#include "mlx5/mock/kernel.hpp"

#include "engine/event_loop.hpp"

#include <infiniband/mlx5dv.h>

#include <cstring>
#include <vector>

namespace rpcrdma::test::mlx5 {

/// One entry of a send queue, as libmlx5 wrote it. Its fields are big-endian.
struct send_entry {
  std::vector<std::byte> bytes;

  /// The segment that starts this many bytes after the control segment.
  template <class T> [[nodiscard]] T segment(std::size_t offset = 0) const {
    return copy_at<T>(sizeof(mlx5_wqe_ctrl_seg) + offset);
  }
  [[nodiscard]] mlx5_wqe_ctrl_seg control() const { return copy_at<mlx5_wqe_ctrl_seg>(0); }
  [[nodiscard]] unsigned opcode() const { return be32toh(control().opmod_idx_opcode) & 0xffU; }
  [[nodiscard]] std::uint32_t queue_pair() const { return be32toh(control().qpn_ds) >> 8U; }
  [[nodiscard]] bool is_signalled() const {
    return (control().fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) != 0;
  }
  /// What a Send carries, from the entry itself or from the memory that it names.
  [[nodiscard]] std::span<const std::byte> message() const;

private:
  template <class T> [[nodiscard]] T copy_at(std::size_t offset) const {
    T part{};
    std::memcpy(&part, &bytes.at(offset + sizeof part - 1) + 1 - sizeof part, sizeof part);
    return part;
  }
};

/// It works in each pass of one engine, which has to drive both ends of every connection.
class card final : private detail::poller {
public:
  card(kernel& below, detail::event_loop& loop) : kernel_(&below) { loop.add(*this); }

  /// Writes a completion for a queue pair that libmlx5 does not know, which fails its next poll.
  void corrupt(kernel::completion_queue& queue);

  /// A bind completes with an error, as it may on a virtual function.
  bool refuses_binds = false;
  /// If set, it gets a copy of every entry that is carried out or refused.
  std::vector<send_entry>* record = nullptr;

private:
  std::size_t poll() override;
  bool arm() override { return poll() == 0; }

  [[nodiscard]] kernel::receive_queue* shared_receives_of(const kernel::queue_pair& pair) const;
  [[nodiscard]] bool must_wait(const kernel::queue_pair& pair) const;
  void carry_out(kernel::queue_pair& pair);
  [[nodiscard]] std::uint8_t execute(const kernel::queue_pair& pair, const send_entry& entry);
  void complete(const kernel::queue_pair& pair, unsigned opcode, mlx5_cqe64 entry,
                std::uint8_t syndrome = 0);

  kernel* kernel_;
};

} // namespace rpcrdma::test::mlx5
