// SPDX-License-Identifier: BSD-3-Clause
#include "simulator/world.hpp"

#include <algorithm>
#include <array>

namespace rpcrdma::sim {

std::string_view name_of(fault what) {
  constexpr std::array names{"disconnect",     "failed post",         "failed registration",
                             "failed bind",    "failed invalidation", "refused connect",
                             "device removal", "connection error",    "flush",
                             "repeated event"};
  return names.at(static_cast<std::size_t>(what));
}

bool world::step() {
  while (!planned_.empty() && planned_.begin()->first <= steps)
    unleash(planned_.extract(planned_.begin()).mapped());
  const std::size_t first = roll(actors_.size() + 1);
  for (std::size_t tried = 0; tried < actors_.size(); ++tried)
    if (actors_[(first + tried) % actors_.size()]->advance()) {
      ++steps;
      return true;
    }
  return false;
}

bool world::pass_time(detail::time_point limit) noexcept {
  if (now_ >= limit)
    return false;
  for (const actor* member : actors_)
    limit = std::min(limit, member->next_timer());
  now_ = std::max(now_ + std::chrono::nanoseconds(1), limit);
  return true;
}

void world::inject(fault what, std::uint64_t after_steps) {
  if (after_steps == 0)
    unleash(what);
  else
    planned_.emplace(steps + after_steps, what);
}

void world::heal() noexcept {
  planned_.clear();
  waiting_.clear();
  device_present = true;
}

void world::unleash(fault what) {
  if (what == fault::connection_error || what == fault::flush) {
    const std::size_t first = roll(actors_.size() + 1);
    for (std::size_t tried = 0; tried < actors_.size(); ++tried)
      if (actors_[(first + tried) % actors_.size()]->suffer(what))
        break;
    return;
  }
  if (what != fault::disconnect && what != fault::device_removal && what != fault::repeated_event) {
    waiting_.insert(waiting_.end(), what == fault::failed_registration ? 2 : 1, what);
    return;
  }
  if (what == fault::device_removal) {
    device_present = false;
    ++device_number;
  }
  for (actor* member : actors_)
    member->suffer(what);
}

bool world::strikes(fault what) {
  const auto found = std::ranges::find(waiting_, what);
  if (found == waiting_.end())
    return false;
  waiting_.erase(found);
  incidents.push_back({name_of(what), {}});
  return true;
}

} // namespace rpcrdma::sim
