// SPDX-License-Identifier: BSD-3-Clause
#include "mlx5/mock/card.hpp"

#include <algorithm>
#include <cstddef>

namespace rpcrdma::test::mlx5 {
namespace {

/// An entry's size is counted in these.
constexpr std::size_t segment_unit = 16;

std::span<std::byte> memory_of(const mlx5_wqe_data_seg& piece) {
  return {reinterpret_cast<std::byte*>(be64toh(piece.addr)), be32toh(piece.byte_count)};
}

bool has_sends(const kernel::queue_pair& pair) {
  return pair.next_send != be32toh(pair.doorbells[MLX5_SND_DBR]);
}

bool has_receives(const kernel::queue_pair& pair) {
  return pair.next_receive != be32toh(pair.doorbells[MLX5_RCV_DBR]);
}

/// An entry takes whole blocks, and may wrap round the end of the queue.
send_entry take_send(kernel::queue_pair& pair) {
  const auto ring = pair.buffer.subspan(pair.receive_bytes);
  send_entry entry;
  std::size_t size = 0;
  do {
    const auto block = ring.subspan(std::size_t{pair.next_send++} * MLX5_SEND_WQE_BB % ring.size(),
                                    MLX5_SEND_WQE_BB);
    entry.bytes.insert(entry.bytes.end(), block.begin(), block.end());
    size = (be32toh(entry.control().qpn_ds) & 0x3fU) * segment_unit;
  } while (entry.bytes.size() < size);
  entry.bytes.resize(size);
  return entry;
}

std::span<std::byte> take_receive(kernel::queue_pair& pair) {
  mlx5_wqe_data_seg piece{};
  std::memcpy(&piece, &pair.buffer[pair.next_receive++ * sizeof piece % pair.receive_bytes],
              sizeof piece);
  return memory_of(piece);
}

bool has_receives(const kernel::receive_queue& shared) {
  return shared.taken != static_cast<std::uint16_t>(be32toh(*shared.doorbells));
}

std::span<std::byte> take_receive(kernel::receive_queue& shared) {
  struct {
    mlx5_wqe_srq_next_seg link;
    mlx5_wqe_data_seg piece;
  } entry{};
  std::memcpy(&entry, &shared.buffer[shared.next * sizeof entry], sizeof entry);
  shared.next = be16toh(entry.link.next_wqe_index);
  ++shared.taken;
  return memory_of(entry.piece);
}

/// The owner bit changes with each lap, which is how libmlx5 tells a new entry from an old one.
void append(kernel::completion_queue& queue, unsigned opcode, mlx5_cqe64 entry) {
  const std::size_t offset = queue.written++ * sizeof entry;
  entry.op_own = static_cast<std::uint8_t>((opcode << 4U) | (offset / queue.buffer.size() % 2));
  std::memcpy(&queue.buffer[offset % queue.buffer.size()], &entry, sizeof entry);
}

} // namespace

std::span<const std::byte> send_entry::message() const {
  const std::uint32_t count = be32toh(segment<mlx5_wqe_inl_data_seg>().byte_count);
  if ((count & MLX5_INLINE_SEG) == 0)
    return memory_of(segment<mlx5_wqe_data_seg>());
  return std::span(bytes).subspan(sizeof(mlx5_wqe_ctrl_seg) + sizeof count,
                                  count & ~MLX5_INLINE_SEG);
}

std::size_t card::poll() {
  std::size_t done = 0;
  for (auto& [number, pair] : kernel_->queue_pairs) {
    for (; has_sends(pair) && !must_wait(pair); ++done)
      carry_out(pair);
    for (; pair.state == IBV_QPS_ERR && has_receives(pair); ++done) {
      mlx5_cqe64 flushed{};
      flushed.wqe_counter = htobe16(pair.next_receive++);
      complete(pair, MLX5_CQE_RESP_ERR, flushed, MLX5_CQE_SYNDROME_WR_FLUSH_ERR);
    }
  }
  return done;
}

kernel::receive_queue* card::shared_receives_of(const kernel::queue_pair& pair) const {
  return pair.shared_receives != 0 ? &kernel_->receive_queues.at(pair.shared_receives) : nullptr;
}

/// As for RNR retries. It holds up Reads and Writes too, which no test minds.
bool card::must_wait(const kernel::queue_pair& pair) const {
  const auto peer = kernel_->queue_pairs.find(pair.peer);
  if (pair.state == IBV_QPS_ERR || peer == kernel_->queue_pairs.end())
    return false;
  const kernel::receive_queue* shared = shared_receives_of(peer->second);
  return shared != nullptr && !has_receives(*shared);
}

void card::carry_out(kernel::queue_pair& pair) {
  mlx5_cqe64 result{};
  result.wqe_counter = htobe16(pair.next_send);
  const send_entry entry = take_send(pair);
  result.sop_drop_qpn = htobe32((entry.opcode() << 24U) | entry.queue_pair());
  if (const std::uint8_t syndrome = execute(pair, entry)) {
    pair.state = IBV_QPS_ERR;
    complete(pair, MLX5_CQE_REQ_ERR, result, syndrome);
  } else if (entry.is_signalled()) {
    complete(pair, MLX5_CQE_REQ, result);
  }
}

/// Returns the syndrome of a failure, or 0.
std::uint8_t card::execute(const kernel::queue_pair& pair, const send_entry& entry) {
  if (pair.state == IBV_QPS_ERR)
    return MLX5_CQE_SYNDROME_WR_FLUSH_ERR;
  if (record != nullptr)
    record->push_back(entry);
  if (entry.opcode() == MLX5_OPCODE_UMR)
    return refuses_binds ? MLX5_CQE_SYNDROME_MW_BIND_ERR : 0;
  const auto found = kernel_->queue_pairs.find(pair.peer);
  if (found == kernel_->queue_pairs.end() || found->second.state == IBV_QPS_ERR)
    return MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR;
  kernel::queue_pair& peer = found->second;

  if (entry.opcode() == MLX5_OPCODE_RDMA_WRITE || entry.opcode() == MLX5_OPCODE_RDMA_READ) {
    if (entry.bytes.size() == sizeof(mlx5_wqe_ctrl_seg) + sizeof(mlx5_wqe_raddr_seg))
      return 0;
    auto* remote = reinterpret_cast<std::byte*>(be64toh(entry.segment<mlx5_wqe_raddr_seg>().raddr));
    const auto local = memory_of(entry.segment<mlx5_wqe_data_seg>(sizeof(mlx5_wqe_raddr_seg)));
    if (entry.opcode() == MLX5_OPCODE_RDMA_WRITE)
      std::memcpy(remote, local.data(), local.size());
    else
      std::memcpy(local.data(), remote, local.size());
    return 0;
  }

  kernel::receive_queue* shared = shared_receives_of(peer);
  if (shared == nullptr && !has_receives(peer))
    return MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR;
  mlx5_cqe64 arrival{};
  arrival.wqe_counter = htobe16(shared != nullptr ? shared->next : peer.next_receive);
  const auto message = entry.message();
  const auto room = shared != nullptr ? take_receive(*shared) : take_receive(peer);
  if (shared != nullptr &&
      static_cast<std::uint16_t>(be32toh(*shared->doorbells) - shared->taken) < shared->limit) {
    shared->limit = 0;
    kernel_->raise(IBV_EVENT_SRQ_LIMIT_REACHED, shared->user_handle);
  }
  if (message.size() > room.size())
    return MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR;
  std::memcpy(room.data(), message.data(), message.size());
  arrival.byte_cnt = htobe32(static_cast<std::uint32_t>(message.size()));
  arrival.imm_inval_pkey = entry.control().imm;
  arrival.sop_drop_qpn = htobe32(pair.peer);
  const bool invalidates = entry.opcode() == MLX5_OPCODE_SEND_INVAL;
  complete(peer, invalidates ? MLX5_CQE_RESP_SEND_INV : MLX5_CQE_RESP_SEND, arrival);
  return 0;
}

void card::complete(const kernel::queue_pair& pair, unsigned opcode, mlx5_cqe64 entry,
                    std::uint8_t syndrome) {
  entry.srqn_uidx = htobe32(pair.user_index);
  reinterpret_cast<std::uint8_t*>(&entry)[offsetof(mlx5_err_cqe, syndrome)] = syndrome;
  append(kernel_->completion_queues.at(pair.completions), opcode, entry);
}

void card::corrupt(kernel::completion_queue& queue) {
  mlx5_cqe64 entry{};
  entry.srqn_uidx = htobe32(0xabcdef);
  append(queue, MLX5_CQE_REQ, entry);
}

} // namespace rpcrdma::test::mlx5
