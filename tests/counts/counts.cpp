// SPDX-License-Identifier: BSD-3-Clause

// What a steady call costs, from the public API down through the verbs driver to the point where
// libibverbs would take over. Callgrind counts instead of timing, so a busy machine changes
// nothing.

#include "counts/workloads/workloads.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <fmt/format.h>

#include <map>
#include <regex>
#include <sstream>

namespace rpcrdma::test {
namespace {

constexpr double allowed_growth = 1.1;

#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ == 12
constexpr bool is_reference_compiler = true;
#else
constexpr bool is_reference_compiler = false;
#endif

/// Of one call.
struct cost {
  double instructions = 0;
  double atomic_instructions = 0;
  bool allocates = false;
  bool locks = false;
};

/// A line "fn=NAME" is followed by lines of a position and what the function itself spent there.
/// Those that follow a line "calls=" give what a callee spent instead.
cost read_profile(const std::string& path) {
  const std::regex allocator("(malloc|calloc|realloc|aligned_alloc|posix_memalign|mmap)\\b.*");
  const std::regex lock("_*pthread_(mutex|rwlock|spin)_[a-z]*lock.*");
  cost found;
  std::istringstream profile(read_file(path));
  std::string function;
  for (std::string line; std::getline(profile, line);) {
    std::istringstream fields(line);
    std::string first;
    double spent = 0;
    if (line.starts_with("fn=")) {
      function = line.substr(3);
    } else if (line.starts_with("calls=")) {
      std::getline(profile, line);
    } else if (line.starts_with("totals:")) {
      fields >> first >> found.instructions >> found.atomic_instructions;
    } else if (line.find_first_of("0123456789+-*") == 0 && fields >> first >> spent && spent > 0) {
      found.allocates |= std::regex_match(function, allocator);
      found.locks |= std::regex_match(function, lock);
    }
  }
  found.instructions /= calls_per_count;
  found.atomic_instructions /= calls_per_count;
  return found;
}

std::map<std::string_view, cost> count_every_workload() {
  const temporary_directory folder;
  // Entering a toggled function turns counting on, and entering another inside it turns it off.
  // So the device's work is counted during the warm-up, and has to be zeroed.
  command words{"/usr/bin/env",
                "valgrind",
                "--tool=callgrind",
                "--collect-bus=yes",
                "--compress-strings=no",
                "--toggle-collect=counted_calls",
                "--toggle-collect=*loopback_link::post*",
                "--toggle-collect=*loopback_completions::poll*",
                "--zero-before=counted_calls",
                "--dump-after=counted_calls",
                "--callgrind-out-file=" + folder / "profile",
                STEADY_CALLS};
  for (const workload& each : workloads)
    words.emplace_back(each.name);
  const outcome ended = run(words, std::chrono::minutes(2));
  INFO(ended.err);
  REQUIRE(ended.status == 0);

  std::map<std::string_view, cost> costs;
  for (const workload& each : workloads)
    costs.emplace(each.name,
                  read_profile(fmt::format("{}.{}", folder / "profile", costs.size() + 1)));
  return costs;
}

const cost& cost_of(std::string_view name) {
  static const auto costs = count_every_workload();
  return costs.at(name);
}

bool can_count() {
  if (!COUNTABLE_BUILD)
    skip("counting instructions: it needs an optimised, native build with no sanitizer");
  return COUNTABLE_BUILD;
}

} // namespace

TEST_CASE("a steady call neither allocates nor locks, and one that does is noticed") {
  if (!can_count())
    return;
  for (const workload& each : workloads) {
    CAPTURE(each.name);
    CHECK(cost_of(each.name).allocates == each.wasteful);
    CHECK(cost_of(each.name).locks == each.wasteful);
  }
}

TEST_CASE(
    "a steady call takes within a tenth of the instructions that it took when last measured") {
  if (!can_count())
    return;
  if (!is_reference_compiler) {
    skip("counting instructions: the figures on record are for GCC 12 on x86-64");
    return;
  }
  for (const workload& each : workloads) {
    if (each.wasteful)
      continue;
    CAPTURE(each.name);
    const cost& measured = cost_of(each.name);
    CHECK(measured.instructions <= each.instructions * allowed_growth);
    // A gain has to be put on record, or a later loss of the same size would pass.
    CHECK(measured.instructions >= each.instructions / allowed_growth);
    CHECK(measured.atomic_instructions < each.atomic_instructions + 0.5);
  }
}

TEST_CASE("print what a steady call takes", "[.print]") {
  if (!can_count())
    return;
  for (const workload& each : workloads)
    fmt::print("{:10} {:6.0f} instructions, {:4.1f} of them atomic\n", each.name,
               cost_of(each.name).instructions, cost_of(each.name).atomic_instructions);
}

} // namespace rpcrdma::test
