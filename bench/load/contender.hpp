// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the driver needs of a way to make calls. It owns the pacing, the payload memory, the checks
// and the clock, so those cost every contender the same.

#include "load/workload.hpp"

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>

namespace rpcrdma::bench {

/// Room for one call in flight.
struct slot {
  unsigned connection = 0; ///< Among those of its thread.
  unsigned index = 0;      ///< Among those of its connection.
  order call;
  std::span<std::byte> payload; ///< What a write sends, or where a read's data must end up.
  std::chrono::steady_clock::time_point due;
};

/// One thread's share of a workload. It outlives its requester.
class lane {
public:
  /// A slot's call has succeeded. This may issue the next.
  virtual void complete(slot& done) = 0;

  unsigned number = 0;   ///< Of its thread.
  workload load;         ///< With this thread's numbers of connections.
  std::span<slot> slots; ///< Connection by connection.

  [[nodiscard]] std::span<slot> slots_of(unsigned connection) const {
    return connection < load.connections
               ? slots.subspan(std::size_t{connection} * load.depth, load.depth)
               : std::span<slot>();
  }

protected:
  ~lane() = default;
};

/// One thread's connections, which are up once it is constructed. Any failure throws.
class requester {
public:
  static constexpr std::chrono::nanoseconds no_limit = std::chrono::nanoseconds::max();

  requester() = default;
  requester(const requester&) = delete;
  requester& operator=(const requester&) = delete;
  virtual ~requester() = default;

  /// Queues a call. It never completes one.
  virtual void issue(slot& next) = 0;
  /// Sends what is queued, and takes one batch of replies, waiting for at most `limit`.
  virtual void progress(std::chrono::nanoseconds limit) = 0;
  /// Runs after a round that went well, once the clocks have stopped.
  virtual void end_round() {}
  /// What was negotiated, if anything.
  [[nodiscard]] virtual std::string describe() const { return {}; }
  [[nodiscard]] virtual std::string device() const { return {}; }
};

/// For a requester with no deadlines of its own: throws once nothing has come for `call_timeout`.
class watchdog {
public:
  void observe(bool progressed) {
    if (progressed) {
      idle_passes_ = 0;
    } else if (++idle_passes_ == 16) { // A short spin does not pay for the clock.
      since_ = std::chrono::steady_clock::now();
    } else if (idle_passes_ % 16 == 0 && std::chrono::steady_clock::now() - since_ > call_timeout) {
      throw std::runtime_error("the server has stopped answering");
    }
  }

private:
  std::uint64_t idle_passes_ = 0;
  std::chrono::steady_clock::time_point since_;
};

/// Runs on the lane's thread.
using requester_factory = std::function<std::unique_ptr<requester>(lane&)>;

/// A server, which runs on threads of its own until it is destroyed.
class service {
public:
  service() = default;
  service(const service&) = delete;
  service& operator=(const service&) = delete;
  virtual ~service() = default;

  [[nodiscard]] virtual std::uint16_t port() const = 0;
};

} // namespace rpcrdma::bench
