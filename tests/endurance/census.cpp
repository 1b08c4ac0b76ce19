// SPDX-License-Identifier: BSD-3-Clause
#include "census.hpp"

#include "support/process.hpp"

#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <algorithm>
#include <array>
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

void count_memory(census& found, std::initializer_list<const context*> pools) {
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

} // namespace rpcrdma::test
