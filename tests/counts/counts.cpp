// SPDX-License-Identifier: BSD-3-Clause

// What a steady call costs, from the public API down to the point where libibverbs or the kernel
// would take over. Callgrind counts instead of timing, so a busy machine changes nothing. A second
// run counts what the real libmlx5 adds, by posting and polling.

#include "counts/workloads/workloads.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <map>
#include <regex>
#include <sstream>
#include <utility>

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
  /// The part that is spent in libmlx5, and in what that calls.
  double mlx5_instructions = 0;
  bool allocates = false;
  bool locks = false;
};

bool names_mlx5(const std::string& line) { return line.find("/libmlx5") != std::string::npos; }

/// A line "fn=NAME" is followed by lines of a position and what the function itself spent there.
/// Those that follow a line "calls=" give what a callee spent instead. "ob=" names the function's
/// file, and "cob=" that of the next callee if it is another.
cost read_profile(const std::string& path) {
  const std::regex allocator("(malloc|calloc|realloc|aligned_alloc|posix_memalign|mmap)\\b.*");
  const std::regex lock("_*pthread_(mutex|rwlock|spin)_[a-z]*lock.*");
  cost found;
  std::istringstream profile(read_file(path));
  std::string function;
  bool in_mlx5 = false;
  bool enters_mlx5 = false;
  for (std::string line; std::getline(profile, line);) {
    std::istringstream fields(line);
    std::string first;
    double spent = 0;
    if (line.starts_with("fn=")) {
      function = line.substr(3);
    } else if (line.starts_with("ob=")) {
      in_mlx5 = names_mlx5(line);
    } else if (line.starts_with("cob=")) {
      enters_mlx5 = !in_mlx5 && names_mlx5(line);
    } else if (line.starts_with("calls=")) {
      std::getline(profile, line);
      std::istringstream(line) >> first >> spent;
      found.mlx5_instructions += std::exchange(enters_mlx5, false) ? spent : 0;
    } else if (line.starts_with("totals:")) {
      fields >> first >> found.instructions >> found.atomic_instructions;
    } else if (line.find_first_of("0123456789+-*") == 0 && fields >> first >> spent && spent > 0) {
      found.allocates |= std::regex_match(function, allocator);
      found.locks |= std::regex_match(function, lock);
    }
  }
  found.instructions /= calls_per_count;
  found.mlx5_instructions /= calls_per_count;
  found.atomic_instructions /= calls_per_count;
  return found;
}

using cost_table = std::map<std::string_view, cost>;

/// Entering a toggled function turns counting on, and entering another inside it turns it off. What
/// that counts during the warm-up is zeroed. The table is empty if the device has no provider.
cost_table count_every_workload(const std::string& device, const command& toggled) {
  const temporary_directory folder;
  command words{"/usr/bin/env",
                "valgrind",
                "--tool=callgrind",
                "--collect-bus=yes",
                "--compress-strings=no",
                "--zero-before=counted_calls",
                "--dump-after=counted_calls",
                "--callgrind-out-file=" + folder / "profile"};
  for (const std::string& function : toggled)
    words.push_back("--toggle-collect=" + function);
  words.insert(words.end(), {STEADY_CALLS, device});
  std::vector<std::string_view> names;
  for (const workload& each : workloads)
    if (device != "mlx5" || each.runs_on_mlx5())
      names.push_back(each.name);
  words.insert(words.end(), names.begin(), names.end());
  const outcome ended = run(words, std::chrono::minutes(2));
  if (ended.status == status_without_provider)
    return {};
  INFO(ended.err);
  REQUIRE(ended.status == 0);

  cost_table costs;
  for (const std::string_view name : names)
    costs.emplace(name, read_profile(fmt::format("{}.{}", folder / "profile", costs.size() + 1)));
  return costs;
}

const cost& cost_of(std::string_view name) {
  static const auto costs = count_every_workload(
      "loopback", {"counted_calls", "*loopback_link::post*", "*loopback_receives::post*",
                   "*loopback_completions::poll*"});
  return costs.at(name);
}

const cost_table& costs_in_mlx5() {
  static const auto costs = count_every_workload("mlx5", {"counted_calls", "*mlx5::card::poll*"});
  return costs;
}

/// The version of libmlx5's file, such as 1.24.44.0, ends with that of rdma-core.
bool is_reference_provider() {
  std::error_code ignored;
  return std::filesystem::canonical("/usr/lib/x86_64-linux-gnu/libmlx5.so.1", ignored)
      .string()
      .ends_with(".44.0");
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

TEST_CASE(
    "posting and polling in libmlx5 take within a tenth of what they took when last measured") {
  if (!can_count())
    return;
  if (!is_reference_compiler || !is_reference_provider() || costs_in_mlx5().empty()) {
    skip("counting instructions: the figures on record are for Debian 12's libmlx5 on x86-64");
    return;
  }
  for (const workload& each : workloads) {
    if (!each.runs_on_mlx5())
      continue;
    CAPTURE(each.name);
    const cost& measured = costs_in_mlx5().at(each.name);
    CHECK(measured.mlx5_instructions <= each.mlx5_instructions * allowed_growth);
    CHECK(measured.mlx5_instructions >= each.mlx5_instructions / allowed_growth);
    CHECK(!measured.allocates);
  }
}

TEST_CASE("print what a steady call takes", "[.print]") {
  if (!can_count())
    return;
  for (const workload& each : workloads)
    fmt::print("{:10} {:6.0f} instructions, {:4.1f} of them atomic\n", each.name,
               cost_of(each.name).instructions, cost_of(each.name).atomic_instructions);
  for (const auto& [name, measured] : costs_in_mlx5())
    fmt::print("{:10} {:6.0f} on libmlx5, {:4.1f} of them atomic; {:4.0f} post and poll\n", name,
               measured.instructions, measured.atomic_instructions, measured.mlx5_instructions);
}

} // namespace rpcrdma::test
