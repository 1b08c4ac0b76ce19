// SPDX-License-Identifier: BSD-3-Clause
#include "tirpc/engine_thread.hpp"

#include "posix/signals_blocked.hpp"

#include <rpcrdma/nfs.hpp>

#include <syslog.h>

#include <future>
#include <mutex>

namespace rpcrdma::tirpc {
namespace {

void log_to_syslog(log_level level, std::string_view line) {
  if (level >= log_level::warning)
    syslog(level == log_level::error ? LOG_ERR : LOG_WARNING, "librpcrdma: %.*s",
           static_cast<int>(line.size()), line.data());
}

void log_to(const c::logging_context& owner, log_level level, std::string_view line) noexcept {
  if (owner.log)
    c::guarded([&] { owner.log(level, line); });
}

/// Handles share a context because they share the locked-memory limit.
std::shared_ptr<c::logging_context> default_context() {
  static std::mutex mutex;
  static std::weak_ptr<c::logging_context> shared;
  const std::scoped_lock lock(mutex);
  auto result = shared.lock();
  if (!result)
    shared = result = std::make_shared<c::logging_context>(context_options{.log = log_to_syslog});
  return result;
}

} // namespace

settings::settings(const rpcrdma_tirpc_options* options) {
  constexpr std::size_t room_for_headers = 8192;
  const auto given = c::read_options(options, "rpcrdma_tirpc_options");
  owner = given.context != nullptr ? c::unwrap(given.context) : default_context();
  transport = c::read_transport(given.transport);
  c::check_at_most(given.connections, UINT32_MAX, "rpcrdma_tirpc_options.connections");
  c::set_unless_zero(connections, given.connections);
  has_own_objects = given.context != nullptr || transport.binding != nullptr;
  if (!transport.binding) {
    nfs_options bounds{.unbounded_reply = transport.max_payload + room_for_headers};
    c::set_unless_zero(bounds.unbounded_reply, given.max_reply);
    transport.binding = nfs_binding(bounds);
  }
}

void settings::log(log_level level, std::string_view line) const noexcept {
  log_to(*owner, level, line);
}

engine_thread::engine_thread(std::shared_ptr<c::logging_context> owner)
    : owner_(std::move(owner)), engine_(std::make_unique<engine>(owner_->core)) {
  const posix::signals_blocked meanwhile;
  thread_ = std::thread([this] { run(); });
}

engine_thread::~engine_thread() {
  engine_->post([this] { stopping_ = true; });
  unused_.count_down();
  thread_.join();
}

void engine_thread::run() noexcept {
  pthread_setname_np(pthread_self(), "rpcrdma");
  while (!stopping_)
    if (c::guarded([this] { engine_->run_once(); }) != RPCRDMA_OK)
      log_to(*owner_, log_level::error, rpcrdma_last_error()->detail);
  unused_.wait();
  engine_.reset();
}

void engine_thread::invoke(const std::function<void()>& task) const {
  std::packaged_task<error()> packaged([&task] { return failure_of(task); });
  auto done = packaged.get_future();
  engine_->post(std::move(packaged));
  if (const error failure = done.get())
    throw exception(failure);
}

} // namespace rpcrdma::tirpc
