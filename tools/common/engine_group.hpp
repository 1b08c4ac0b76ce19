// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "common/command_line.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

namespace rpcrdma::cli {

/// Keeps the calling thread, which has this number, on its CPU of --cpus, if any were given.
void pin_thread(std::span<const unsigned> cpus, std::size_t number);

/// A server's engines, one for each of --threads.
class engine_group {
public:
  engine_group(context& owner, thread_flags flags);
  engine_group(const engine_group&) = delete;
  engine_group& operator=(const engine_group&) = delete;
  ~engine_group();

  /// For the listeners. It runs on the thread that calls `run`.
  [[nodiscard]] engine& first() { return *engines_.front(); }
  /// Each engine in turn, for `server_options::on_accept`.
  [[nodiscard]] engine* next() { return engines_[turn_++ % engines_.size()].get(); }
  /// Runs them all until SIGINT or SIGTERM, counted from construction, and joins their threads.
  void run();

private:
  thread_flags flags_;
  std::vector<std::unique_ptr<engine>> engines_;
  std::size_t turn_ = 0;
};

} // namespace rpcrdma::cli
