// SPDX-License-Identifier: BSD-3-Clause
#include "common/engine_group.hpp"

#include <sched.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <exception>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

namespace rpcrdma::cli {
namespace {

std::atomic<engine*> engine_to_stop;

void stop_on_signal(int /*signal*/) {
  const int saved = errno;
  if (engine* target = engine_to_stop.load())
    target->stop();
  errno = saved;
}

} // namespace

void pin_thread(std::span<const unsigned> cpus, std::size_t number) {
  if (cpus.empty())
    return;
  const unsigned cpu = cpus[number % cpus.size()];
  cpu_set_t only{};
  CPU_SET(cpu, &only);
  if (sched_setaffinity(0, sizeof only, &only) != 0)
    throw std::system_error(errno, std::generic_category(),
                            "--cpus: cannot run on CPU " + std::to_string(cpu));
}

engine_group::engine_group(context& owner, thread_flags flags) : flags_(std::move(flags)) {
  engine_options options;
  if (flags_.poll)
    options.spin = engine_options::always;
  engines_.reserve(flags_.threads);
  for (unsigned index = 0; index < flags_.threads; ++index)
    engines_.push_back(std::make_unique<engine>(owner, options));

  engine_to_stop = &first();
  struct sigaction handling{};
  handling.sa_handler = stop_on_signal;
  handling.sa_flags = SA_RESTART;
  sigaction(SIGINT, &handling, nullptr);
  sigaction(SIGTERM, &handling, nullptr);
}

engine_group::~engine_group() { engine_to_stop = nullptr; }

void engine_group::run() {
  std::vector<std::exception_ptr> failures(engines_.size());
  const auto drive = [&](std::size_t index) {
    try {
      pin_thread(flags_.cpus, index);
      engines_[index]->run();
    } catch (...) {
      failures[index] = std::current_exception();
    }
  };

  {
    std::vector<std::jthread> threads;
    for (std::size_t index = 1; index < engines_.size(); ++index) {
      threads.emplace_back([&, index](const std::stop_token& token) {
        const std::stop_callback on_join(token, [&] { engines_[index]->stop(); });
        drive(index);
        // The others follow the first, however this one ended.
        if (!token.stop_requested())
          first().stop();
      });
    }
    drive(0);
  }
  for (const std::exception_ptr& failure : failures)
    if (failure)
      std::rethrow_exception(failure);
}

} // namespace rpcrdma::cli
