// SPDX-License-Identifier: BSD-3-Clause
#include "census.hpp"

#include "support/process.hpp"

#include <fmt/format.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <sstream>

namespace rpcrdma::test {
namespace {

struct figure {
  std::string_view name;
  std::int64_t census::* value;
};
constexpr std::array<figure, 11> figures{{{"heap", &census::heap},
                                          {"mapped", &census::mapped},
                                          {"resident", &census::resident},
                                          {"buffers", &census::buffers},
                                          {"descriptors", &census::descriptors},
                                          {"pd", &census::pd},
                                          {"cq", &census::cq},
                                          {"qp", &census::qp},
                                          {"cm_id", &census::cm_id},
                                          {"mr", &census::mr},
                                          {"ctx", &census::ctx}}};

/// glibc keeps up to 7 freed blocks of each small size for the thread, and counts them as in use. A
/// leak could draw on those unseen, so every census is taken with that cache full.
void fill_malloc_cache() {
  for (std::size_t size = 24; size <= 1032; size += 16) {
    std::array<void* volatile, 16> blocks{};
    for (auto& each : blocks)
      each = std::malloc(size);
    for (void* each : blocks)
      std::free(each);
  }
}

void count_memory(census& found, std::initializer_list<const context*> pools) {
  fill_malloc_cache();
  const struct mallinfo2 heap = ::mallinfo2();
  found.heap = static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
  std::istringstream(read_file("/proc/self/statm")) >> found.mapped >> found.resident;
  found.mapped *= ::getpagesize();
  found.resident *= ::getpagesize();
  for (const context* pool : pools)
    found.mapped -= static_cast<std::int64_t>(pool->count("memory_mapped_bytes"));
}

/// A line for each device: "0: rxe0: pd 1 cq 1 qp 1 cm_id 0 mr 0 ctx 0 srq 0".
void count_rdma_objects(census& found) {
  const outcome listing = run({"/usr/bin/env", "rdma", "resource", "show"});
  if (listing.status != 0 || listing.out.find(" qp ") == std::string::npos)
    throw std::runtime_error("rdma resource show: " + listing.out + listing.err);
  std::istringstream words(listing.out);
  for (std::string word; words >> word;) {
    const auto* known = std::ranges::find(figures, word, &figure::name);
    if (std::int64_t count = 0; known != figures.end() && words >> count)
      found.*known->value += count;
  }
}

} // namespace

census census::take(std::initializer_list<const context*> pools, bool on_device) {
  census found;
  if (counts_memory)
    count_memory(found, pools);
  for (const context* pool : pools)
    found.buffers += static_cast<std::int64_t>(pool->count("memory_in_use_bytes"));
  found.descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  if (on_device)
    count_rdma_objects(found);
  return found;
}

std::string census::to_string() const {
  std::string line;
  for (const auto& [name, value] : figures)
    line += fmt::format("{}{} {}", line.empty() ? "" : ", ", name, this->*value);
  return line;
}

std::string growth(std::span<const census> early, std::span<const census> late,
                   const census& allowed) {
  std::string findings;
  for (const auto& [name, value] : figures) {
    const std::int64_t before = std::ranges::max(early, {}, value).*value;
    const std::int64_t after = std::ranges::min(late, {}, value).*value;
    if (after - before > allowed.*value)
      findings += fmt::format("{} grew from {} to {}\n", name, before, after);
  }
  return findings;
}

std::string repeated_growth(std::span<const census> run, int allowed) {
  // malloc may give a block a few bytes more one time than another.
  constexpr std::int64_t jitter = 64;
  std::string findings;
  for (const auto& [name, value] :
       {figure{"heap", &census::heap}, figure{"mapped", &census::mapped}}) {
    int rises = 0;
    std::int64_t level = run.front().*value;
    for (std::size_t from = 1; from < run.size(); ++from) {
      const std::int64_t lasting = std::ranges::min(run.subspan(from), {}, value).*value;
      if (lasting > level + jitter) {
        ++rises;
        level = lasting;
      }
    }
    if (rises > allowed)
      findings +=
          fmt::format("{} rose {} times, from {} to {}\n", name, rises, run.front().*value, level);
  }
  return findings;
}

} // namespace rpcrdma::test
