// SPDX-License-Identifier: BSD-3-Clause
#include "engine/access.hpp"
#include "engine/event_loop.hpp"

namespace rpcrdma {

engine::engine(context& owner, engine_options options)
    : loop_(std::make_unique<detail::event_loop>(detail::access::state(owner), options)) {}

engine::~engine() = default;

void engine::run() { run_for(std::chrono::nanoseconds::max()); }

void engine::run_for(std::chrono::nanoseconds duration) {
  const detail::time_point limit = detail::after(loop_->now(), duration);
  while (!loop_->run_once(limit).last) {
  }
}

std::size_t engine::run_once(std::chrono::nanoseconds limit) {
  const bool is_limited = limit != std::chrono::nanoseconds::max(); // Or the clock is not needed.
  return loop_->run_once(is_limited ? detail::after(loop_->now(), limit) : detail::never).events;
}

int engine::descriptor() { return loop_->public_descriptor(); }

std::size_t engine::poll() { return loop_->poll(); }

void engine::stop() noexcept { loop_->stop(); }

void engine::post(callback<> task) {
  // The task may end the engine's life on its own thread before this call is over.
  const std::shared_ptr<detail::mailbox> mailbox = loop_->mailbox();
  mailbox->post(std::move(task));
}

} // namespace rpcrdma
