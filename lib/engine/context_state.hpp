// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "engine/callback_gate.hpp"
#include "engine/counters.hpp"
#include "engine/memory.hpp"
#include "engine/services.hpp"

#include <rpcrdma/context.hpp>

#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

namespace rpcrdma::detail {

/// What a context and its engines share. Any thread may call it.
class context_state {
public:
  explicit context_state(context_options options);

  [[nodiscard]] detail::memory& memory() const noexcept { return *memory_; }
  void log(log_level level, std::string_view line) const noexcept;
  /// The context is being destroyed. Engines may live on, but what its log hook refers to may not.
  void close_log() noexcept { log_gate_.close(); }

  /// The context's one `T`, such as its open devices. `T` does its own locking.
  template <class T, class... Args> T& service(Args&&... args) {
    const std::scoped_lock lock(mutex_);
    return services_.use<T>(std::forward<Args>(args)...);
  }

  void add_engine(const counter_block& counters);
  /// Keeps what the engine has counted.
  void remove_engine(const counter_block& counters) noexcept;
  [[nodiscard]] std::vector<counter> counters();

private:
  context_options options_;
  mutable callback_gate log_gate_;
  std::shared_ptr<detail::memory> memory_;
  std::mutex mutex_;
  std::vector<const counter_block*> engines_;
  counter_block retired_;
  service_set services_;
};

} // namespace rpcrdma::detail
