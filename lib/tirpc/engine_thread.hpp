// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "c/handles.hpp"

#include <rpcrdma/tirpc.h>

#include <latch>
#include <thread>

namespace rpcrdma::tirpc {

/// `rpcrdma_tirpc_options`, checked and with the defaults filled in.
struct settings {
  explicit settings(const rpcrdma_tirpc_options* options);

  /// A hook that throws loses its line, and nothing else.
  void log(log_level level, std::string_view line) const noexcept;

  std::shared_ptr<c::logging_context> owner;
  connection_options transport;
  std::uint32_t connections = 1;
  /// The application gave a context or a binding, which live in its own process.
  bool has_own_objects = false;
};

/// Runs `task`, and returns what it throws as an error that can be handed to another thread.
template <class F> error failure_of(const F& task) {
  const int code = c::guarded(task);
  return code == RPCRDMA_OK ? error() : error(errc{code}, rpcrdma_last_error()->detail);
}

/// An engine on a thread of its own. The kernel refuses a thread's RDMA descriptors once it has
/// changed identity, as the application's threads may. So whatever opens, uses or closes one runs
/// here.
class engine_thread {
public:
  explicit engine_thread(std::shared_ptr<c::logging_context> owner);
  engine_thread(const engine_thread&) = delete;
  engine_thread& operator=(const engine_thread&) = delete;
  ~engine_thread();

  [[nodiscard]] context& owner() const noexcept { return owner_->core; }
  [[nodiscard]] engine& driver() const noexcept { return *engine_; }

  /// Runs `task` on the thread, waits for it, and throws its failure as an `exception`.
  void invoke(const std::function<void()>& task) const;

private:
  void run() noexcept;

  std::shared_ptr<c::logging_context> owner_;
  std::unique_ptr<engine> engine_;
  bool stopping_ = false; ///< The thread's own.
  std::latch unused_{1};  ///< No other thread is inside the engine any more.
  std::thread thread_;
};

/// An address in the form that libtirpc hands out.
class transport_address {
public:
  transport_address() noexcept = default;
  explicit transport_address(const endpoint& address) noexcept : size_(address.size()) {
    std::memcpy(&storage_, address.data(), size_);
  }
  [[nodiscard]] netbuf view() noexcept { return {sizeof storage_, size_, &storage_}; }

private:
  sockaddr_storage storage_{};
  socklen_t size_ = 0;
};

} // namespace rpcrdma::tirpc
