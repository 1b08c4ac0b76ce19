// SPDX-License-Identifier: BSD-3-Clause
#include "tirpc/engine_thread.hpp"

#include <rpcrdma/nfs.hpp>

#include <pthread.h>
#include <syslog.h>

#include <csignal>
#include <future>
#include <mutex>

namespace rpcrdma::tirpc {
namespace {

void log_to_syslog(log_level level, std::string_view line) {
  if (level >= log_level::warning)
    syslog(level == log_level::error ? LOG_ERR : LOG_WARNING, "librpcrdma: %.*s",
           static_cast<int>(line.size()), line.data());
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

/// A thread that starts meanwhile takes none of the application's signals.
class signals_blocked {
public:
  signals_blocked() noexcept {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before_);
  }
  signals_blocked(const signals_blocked&) = delete;
  signals_blocked& operator=(const signals_blocked&) = delete;
  ~signals_blocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
  sigset_t before_{};
};

} // namespace

settings::settings(const rpcrdma_tirpc_options* options) {
  constexpr std::size_t room_for_headers = 8192;
  const auto given = c::read_options(options, "rpcrdma_tirpc_options");
  owner = given.context != nullptr ? c::unwrap(given.context) : default_context();
  transport = c::read_transport(given.transport);
  if (!transport.binding) {
    nfs_options bounds{.unbounded_reply = transport.max_payload + room_for_headers};
    c::set_unless_zero(bounds.unbounded_reply, given.max_reply);
    transport.binding = nfs_binding(bounds);
  }
}

engine_thread::engine_thread(std::shared_ptr<c::logging_context> owner)
    : owner_(std::move(owner)), engine_(std::make_unique<engine>(owner_->core)) {
  const signals_blocked meanwhile;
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
      c::guarded([this] { log(log_level::error, rpcrdma_last_error()->detail); });
  unused_.wait();
  engine_.reset();
}

void engine_thread::log(log_level level, std::string_view line) const {
  if (owner_->log)
    owner_->log(level, line);
}

void engine_thread::invoke(const std::function<void()>& task) const {
  std::packaged_task<error()> packaged([&task] {
    const int code = c::guarded(task);
    return code == RPCRDMA_OK ? error() : error(errc{code}, rpcrdma_last_error()->detail);
  });
  auto done = packaged.get_future();
  engine_->post(std::move(packaged));
  if (const error failure = done.get())
    throw exception(failure);
}

const char* netid_of(const endpoint& address) noexcept {
  return address.data()->sa_family == AF_INET6 ? "rdma6" : "rdma";
}

} // namespace rpcrdma::tirpc
