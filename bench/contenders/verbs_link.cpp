// SPDX-License-Identifier: BSD-3-Clause
#include "contenders/verbs_link.hpp"

#include <algorithm>
#include <cerrno>
#include <stdexcept>
#include <string>

namespace rpcrdma::bench {
namespace {

constexpr std::uint32_t signal_every = 16;

/// Links the first `count` work requests, and each to its memory.
template <class Work> Work* chain(std::vector<std::pair<Work, ibv_sge>>& list, std::size_t count) {
  for (std::size_t index = 0; index < count; ++index) {
    auto& [work, local] = list[index];
    work.sg_list = &local;
    work.num_sge = 1;
    work.next = index + 1 < count ? &list[index + 1].first : nullptr;
  }
  return &list.front().first;
}

void require_posted(int result, const char* call) {
  if (result != 0)
    throw std::system_error(std::abs(result), std::generic_category(), call);
}

} // namespace

verbs_link::verbs_link(cm_id id, unsigned depth)
    : notes_(std::size_t{2} * depth), id_(std::move(id)),
      domain_(made(ibv_alloc_pd(id_->verbs), "ibv_alloc_pd")),
      send_room_((2 * depth) + (4 * signal_every)) {
  completions_.reset(made(ibv_create_cq(id_->verbs, int(send_room_ + depth), nullptr, nullptr, 0),
                          "ibv_create_cq"));
  register_memory(std::as_writable_bytes(std::span(notes_)), IBV_ACCESS_LOCAL_WRITE);
  ibv_qp_init_attr attributes{};
  attributes.send_cq = attributes.recv_cq = completions_.get();
  attributes.cap = {std::uint32_t(send_room_), depth, 1, 1, sizeof(verbs_note)};
  attributes.qp_type = IBV_QPT_RC;
  if (rdma_create_qp(id_.get(), domain_.get(), &attributes) != 0)
    throw_errno("rdma_create_qp");
  queue_pair_.reset(id_.get());
  for (std::size_t number = depth; number < notes_.size(); ++number)
    queue_receive(number);
  flush();
}

rdma_conn_param verbs_link::parameters() const {
  ibv_device_attr device{};
  require_posted(ibv_query_device(id_->verbs, &device), "ibv_query_device");
  rdma_conn_param chosen{};
  chosen.responder_resources = std::uint8_t(std::min(device.max_qp_rd_atom, 128));
  chosen.initiator_depth = std::uint8_t(std::min(device.max_qp_init_rd_atom, 128));
  chosen.retry_count = chosen.rnr_retry_count = 7;
  return chosen;
}

const ibv_mr& verbs_link::register_memory(std::span<std::byte> bytes, unsigned access) {
  // The function, not the macro, which wants constant rights.
  return *regions_.emplace_back(
      made((ibv_reg_mr)(domain_.get(), bytes.data(), bytes.size(), static_cast<int>(access)),
           "ibv_reg_mr (see ulimit -l)"));
}

verbs_note& verbs_link::send(unsigned index) {
  ibv_send_wr work{};
  work.opcode = IBV_WR_SEND;
  work.send_flags = IBV_SEND_INLINE;
  verbs_note& note = notes_[index];
  queue(work, {reinterpret_cast<std::uintptr_t>(&note), sizeof note, regions_[0]->lkey}, index);
  return note;
}

void verbs_link::transfer(ibv_wr_opcode opcode, unsigned index, ibv_sge local,
                          std::uint64_t address, std::uint32_t key) {
  ibv_send_wr work{};
  work.opcode = opcode;
  work.wr.rdma = {address, key};
  queue(work, local, index);
}

/// A signalled request's identifier holds its slot, and how many requests it retires.
void verbs_link::queue(ibv_send_wr work, ibv_sge local, unsigned index) {
  if (++unsignalled_ == signal_every || work.opcode == IBV_WR_RDMA_READ) {
    work.send_flags |= IBV_SEND_SIGNALED;
    work.wr_id = (std::uint64_t{std::exchange(unsignalled_, 0)} << 32U) | index;
  }
  sends_.emplace_back(work, local);
}

void verbs_link::queue_receive(std::size_t number) {
  receives_.push_back(
      {{number, nullptr, nullptr, 0},
       {reinterpret_cast<std::uintptr_t>(&notes_[number]), sizeof(verbs_note), regions_[0]->lkey}});
}

void verbs_link::flush() {
  if (!receives_.empty()) {
    ibv_recv_wr* refused = nullptr;
    require_posted(ibv_post_recv(id_->qp, chain(receives_, receives_.size()), &refused),
                   "ibv_post_recv");
    receives_.clear();
  }
  if (const std::size_t count = std::min(sends_.size(), send_room_); count != 0) {
    ibv_send_wr* refused = nullptr;
    require_posted(ibv_post_send(id_->qp, chain(sends_, count), &refused), "ibv_post_send");
    send_room_ -= count;
    sends_.erase(sends_.begin(), sends_.begin() + static_cast<std::ptrdiff_t>(count));
  }
}

bool verbs_link::poll() {
  std::array<ibv_wc, 32> batch; // NOLINT(*-member-init): filled as far as it is read.
  const int count = ibv_poll_cq(completions_.get(), int(batch.size()), batch.data());
  if (count < 0)
    throw std::runtime_error("ibv_poll_cq failed");
  for (const ibv_wc& done : std::span(batch).first(std::size_t(count))) {
    if (done.status == IBV_WC_WR_FLUSH_ERR)
      throw verbs_flushed();
    if (done.status != IBV_WC_SUCCESS)
      throw std::runtime_error(std::string("raw verbs: ") + ibv_wc_status_str(done.status));
    if (done.opcode == IBV_WC_RECV) {
      on_note(notes_[done.wr_id]);
      queue_receive(done.wr_id);
      continue;
    }
    send_room_ += done.wr_id >> 32U;
    if (done.opcode == IBV_WC_RDMA_READ)
      on_read(static_cast<std::uint32_t>(done.wr_id));
  }
  flush();
  return count != 0;
}

} // namespace rpcrdma::bench
