// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "engine/ring.hpp"
#include "fabric/iwarp/transmitter.hpp"

#include <cstddef>
#include <cstdint>
#include <span>

namespace rpcrdma::fabric::iwarp {

/// Our RDMA Reads, in order: first those that the peer has been asked for, then those that wait
/// for it to take more. A sink's STag is in no key table. It is good for the one response only.
class read_queue {
public:
  struct entry {
    std::span<std::byte> unfilled;
    read_request request; ///< Its sink offset follows the response.
    completion* done = nullptr;
  };

  explicit read_queue(transmitter& out) noexcept : out_(&out) {}

  void set_depth(std::size_t ord) noexcept { depth_ = ord; }
  [[nodiscard]] std::size_t depth() const noexcept { return depth_; }

  void post(std::span<std::byte> sink, wire::segment source, completion* done) {
    last_stag_ = last_stag_ % UINT32_MAX + 1; // Adapters reserve STag 0.
    reads_.push_back({sink, {.sink_stag = remote_key{last_stag_}, .source = source}, done});
    ask();
  }

  /// The Read that the next response must answer, or null.
  [[nodiscard]] entry* oldest() noexcept { return asked_ == 0 ? nullptr : &reads_.front(); }

  [[nodiscard]] completion* finish_oldest() {
    completion* done = reads_.pop_front().done;
    --asked_;
    ask();
    return done;
  }

private:
  void ask() {
    if (asked_ < reads_.size() && asked_ < depth_)
      out_->request_read(reads_[asked_++].request);
  }

  transmitter* out_;
  detail::ring<entry> reads_;
  std::size_t asked_ = 0;
  std::size_t depth_ = 0;
  std::uint32_t last_stag_ = 0;
};

} // namespace rpcrdma::fabric::iwarp
