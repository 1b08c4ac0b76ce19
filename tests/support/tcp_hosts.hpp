// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Two hosts whose sockets are real and whose time is not. The campaign and the fuzzers share them,
// so nothing here needs Catch2.

#include "engine/access.hpp"
#include "engine/event_loop.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <functional>
#include <optional>
#include <thread>

namespace rpcrdma::test {

class tcp_hosts final : private detail::time_source {
public:
  struct host {
    host(const time_source& time, std::size_t budget) : context({.memory = budget}) {
      detail::access::loop(engine.emplace(context)).set_clock(time);
    }
    bool poll() { return !frozen && engine->poll() != 0; }

    rpcrdma::context context;
    std::optional<rpcrdma::engine> engine;
    bool frozen = false;
  };

  tcp_hosts(std::size_t client_budget, std::size_t server_budget)
      : client(*this, client_budget), server(*this, server_budget) {}

  void pass_time(std::chrono::milliseconds duration) noexcept { now_ += duration; }

  /// Runs both hosts, and `step`, which says whether it did anything. False if `limit` passes
  /// first. Time passes only while all is idle, and slowly enough for the kernel's own timers.
  bool run_until(const std::function<bool()>& done, const std::function<bool()>& step,
                 std::chrono::milliseconds limit) {
    for (const detail::time_point end = now_ + limit; !done();) {
      const std::array moved{client.poll(), server.poll(), step()};
      if (std::ranges::count(moved, true) != 0)
        continue;
      if (now_ >= end)
        return false;
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
      pass_time(std::chrono::milliseconds(50));
    }
    return true;
  }

  /// Ends both engines, once all that was made on them has gone. Returns what has leaked, or
  /// nothing.
  [[nodiscard]] std::string close() {
    for (host* each : {&client, &server}) {
      each->engine.reset();
      if (each->context.count("memory_in_use_bytes") != 0)
        return "pool memory leaked";
      if (each->context.count("connections_opened") != each->context.count("connections_closed"))
        return "a connection leaked";
    }
    return "";
  }

private:
  [[nodiscard]] detail::time_point now() const noexcept override { return now_; }
  detail::time_point now_;

public:
  host client;
  host server;
};

} // namespace rpcrdma::test
