// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One queue pair on raw verbs, with nothing of the library in it: small inline Sends, chained
// posts, and few signalled completions.

#include "load/host.hpp"
#include "load/workload.hpp"

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <array>
#include <cstdint>
#include <memory>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

namespace rpcrdma::bench {

template <auto Destroy> struct destroy_with {
  void operator()(auto* object) const noexcept { Destroy(object); }
};
using cm_channel = std::unique_ptr<rdma_event_channel, destroy_with<rdma_destroy_event_channel>>;
using cm_id = std::unique_ptr<rdma_cm_id, destroy_with<rdma_destroy_id>>;

/// What a verbs call made. Throws if that is nothing.
template <class T> T* made(T* object, const char* call) {
  if (object == nullptr)
    throw_errno(call);
  return object;
}

/// The connection has ended.
struct verbs_flushed : std::runtime_error {
  verbs_flushed() : std::runtime_error("raw verbs: the connection was closed") {}
};

/// A call or a reply. All of it is in the wire's byte order.
using verbs_note = std::array<std::byte, 24>;

class verbs_link {
public:
  verbs_link(cm_id id, unsigned depth);
  verbs_link(const verbs_link&) = delete;
  verbs_link& operator=(const verbs_link&) = delete;
  virtual ~verbs_link() = default;

  [[nodiscard]] rdma_cm_id* id() const noexcept { return id_.get(); }
  /// As many Reads in flight as the device allows.
  [[nodiscard]] rdma_conn_param parameters() const;
  /// Takes a batch of completions, then posts what is queued. Returns whether there were any.
  bool poll();
  void flush();

protected:
  virtual void on_note(const verbs_note& note) = 0;
  virtual void on_read(unsigned /*index*/) {}

  /// It stays registered for the life of the link, and so has to outlast it.
  const ibv_mr& register_memory(std::span<std::byte> bytes, unsigned access);
  /// Queues the Send of a slot's note, for the caller to fill.
  verbs_note& send(unsigned index);
  void transfer(ibv_wr_opcode opcode, unsigned index, ibv_sge local, std::uint64_t address,
                std::uint32_t key);

private:
  void queue(ibv_send_wr work, ibv_sge local, unsigned index);
  void queue_receive(std::size_t number);

  std::vector<verbs_note> notes_; ///< One to send for each slot, then the receives.
  cm_id id_;
  std::unique_ptr<ibv_pd, destroy_with<ibv_dealloc_pd>> domain_;
  std::unique_ptr<ibv_cq, destroy_with<ibv_destroy_cq>> completions_;
  std::vector<std::unique_ptr<ibv_mr, destroy_with<ibv_dereg_mr>>> regions_;
  std::unique_ptr<rdma_cm_id, destroy_with<rdma_destroy_qp>> queue_pair_;

  std::vector<std::pair<ibv_send_wr, ibv_sge>> sends_;
  std::vector<std::pair<ibv_recv_wr, ibv_sge>> receives_;
  std::size_t send_room_;
  std::uint32_t unsignalled_ = 0;
};

} // namespace rpcrdma::bench
