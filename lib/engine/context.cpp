// SPDX-License-Identifier: BSD-3-Clause
#include "engine/context_state.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma {
namespace detail {

context_state::context_state(context_options options)
    : options_(std::move(options)), memory_(std::make_shared<detail::memory>(options_.memory)) {}

void context_state::log(log_level level, std::string_view line) const noexcept {
  try {
    if (options_.log)
      log_gate_.run([&] { options_.log(level, line); });
  } catch (...) { // NOLINT(bugprone-empty-catch): the log is where this would be reported.
  }
}

void context_state::add_engine(const counter_block& counters) {
  const std::scoped_lock lock(mutex_);
  engines_.push_back(&counters);
}

void context_state::remove_engine(const counter_block& counters) noexcept {
  const std::scoped_lock lock(mutex_);
  std::erase(engines_, &counters);
  for (std::size_t index = 0; index < counter_block::size; ++index)
    retired_.add(static_cast<stat>(index), counters.get(index));
}

std::vector<counter> context_state::counters() {
#define RPCRDMA_DESCRIBE(name, help) counter{#name, help, 0, false},
  std::vector<counter> all{RPCRDMA_COUNTERS(RPCRDMA_DESCRIBE)};
#undef RPCRDMA_DESCRIBE

  const std::scoped_lock lock(mutex_);
  for (std::size_t index = 0; index < counter_block::size; ++index) {
    all[index].value = retired_.get(index);
    for (const counter_block* each : engines_)
      all[index].value += each->get(index);
  }
  all.push_back({"memory_mapped_bytes", "Bytes that the pool, receives and Send buffers take",
                 memory_->mapped_bytes(), true});
  all.push_back({"memory_in_use_bytes", "Bytes in pool buffers that are not idle",
                 memory_->bytes_in_use(), true});
  all.push_back({"memory_registered_bytes", "Bytes pinned for devices, as regions or as queues",
                 memory_->pinned_bytes(), true});
  return all;
}

} // namespace detail

context::context(context_options options)
    : state_(std::make_shared<detail::context_state>(std::move(options))) {}

context::~context() { state_->close_log(); }

buffer context::allocate(std::size_t size) {
  buffer block = try_allocate(size);
  if (block.size() != size)
    throw exception(errc::no_memory, fmt::format("cannot allocate {} bytes: {}", size,
                                                 state_->memory().describe_limit(false)));
  return block;
}

buffer context::try_allocate(std::size_t size) noexcept { return state_->memory().allocate(size); }

buffer context::register_region(std::span<std::byte> memory, callback<> on_release) {
  return state_->memory().adopt(memory, std::move(on_release));
}

std::vector<counter> context::counters() const { return state_->counters(); }

std::uint64_t context::count(std::string_view name) const {
  for (const counter& each : counters())
    if (each.name == name)
      return each.value;
  throw exception(errc::bad_option, fmt::format("there is no counter named \"{}\"", name));
}

} // namespace rpcrdma
