// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "gateway/call_budget.hpp"
#include "gateway/settings.hpp"
#include "gateway/sockets.hpp"

#include <rpcrdma/asio.hpp>
#include <rpcrdma/rpcrdma.hpp>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <unordered_set>

namespace rpcrdma::gateway {

class relay;

/// What all threads have in common.
struct shared_state {
  explicit shared_state(const settings& given)
      : config(given), pool(given.transport.context), budget(given.memory() / 3) {}

  const settings& config;
  context pool;
  call_budget budget;
  std::atomic<std::chrono::steady_clock::time_point> last_unreachable{};
  std::atomic<std::size_t> connections{0}; ///< From accepting a client to `relay::close`.
};

/// The gateway's own counters. gateway.cpp names and explains them, in this order.
enum class tally : std::uint8_t {
  refused,
  unreachable,
  calls,
  callbacks,
  duplicates,
  failures,
  end
};

/// One thread's loop, and the relays that live on it.
struct worker {
  explicit worker(shared_state& common) : shared(common), rdma(common.pool) {}

  void count(tally which) noexcept {
    tallies[static_cast<std::size_t>(which)].fetch_add(1, std::memory_order_relaxed);
  }

  shared_state& shared;
  asio::io_context io{1};
  engine rdma;
  asio_driver driver{rdma, io.get_executor()};
  std::unordered_set<std::shared_ptr<relay>> relays;
  bool draining = false;
  std::array<std::atomic<std::uint64_t>, static_cast<std::size_t>(tally::end)> tallies{};
};

} // namespace rpcrdma::gateway
