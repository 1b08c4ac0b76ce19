// SPDX-License-Identifier: BSD-3-Clause
// Which of several real servers is faster. One counts as faster than another only if its worst
// round beat the other's best.

#include "program/results.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::bench {
namespace {

/// A server's scheme is name enough if no other has it.
std::string short_name(const workload_result& one, const contender_result& server) {
  if (std::ranges::count(one.contenders, server.transport, &contender_result::transport) != 1)
    return server.name;
  return server.name.substr(0, server.name.find("://") + 3);
}

bool beats(const workload_result& one, const contender_result& first,
           const contender_result& second) {
  const spread ours = first.of(one.decider());
  const spread theirs = second.of(one.decider());
  return !ours.overlaps(theirs) && one.speedup(ours.median, theirs.median) > 1;
}

std::string sentence_on(const workload_result& one, const contender_result& best,
                        const contender_result& other) {
  const double ours = best.of(one.decider()).median;
  const double theirs = other.of(one.decider()).median;
  const double ratio = one.speedup(ours, theirs);
  const std::string measured = fmt::format("{}{} against {}", one.is_about_latency() ? "p50 " : "",
                                           speed_text(one, ours), speed_text(one, theirs));
  const std::string cost =
      fmt::format("{} against {} of client CPU a call",
                  time_text(best.of(&figures::client_cpu_us_per_call).median),
                  time_text(other.of(&figures::client_cpu_us_per_call).median));
  if (!beats(one, best, other))
    return fmt::format("The rounds' spread hides any difference between {} and {} ({}), at {}.",
                       short_name(one, best), short_name(one, other), measured, cost);
  return fmt::format("{} is {} {} ({}), at {}.", short_name(one, best),
                     ratio < 2 ? fmt::format("{:.0f}% faster than", (ratio - 1) * 100)
                               : fmt::format("{:.1f} times as fast as", ratio),
                     short_name(one, other), measured, cost);
}

} // namespace

verdict verdict_on(const workload_result& one) {
  if (!one.is_of_servers() || one.contenders.size() < 2)
    return {};
  const contender_result& best = *std::ranges::max_element(
      one.contenders, [&one](const contender_result& first, const contender_result& second) {
        return one.speedup(first.of(one.decider()).median, second.of(one.decider()).median) < 1;
      });
  const auto is_rdma = [](const contender_result& each) { return each.transport != scheme::tcp; };
  verdict judged{&best, !is_rdma(best) && std::ranges::any_of(one.contenders, is_rdma)};
  for (const contender_result& other : one.contenders) {
    if (&other == &best)
      continue;
    judged.text += (judged.text.empty() ? "" : " ") + sentence_on(one, best, other);
    if (!beats(one, best, other)) {
      judged.winner = nullptr;
      judged.tcp_wins = judged.tcp_wins && !is_rdma(other);
    }
  }
  if (best.rounds.size() == 1)
    judged.text += " One round shows no spread, so this may be chance.";
  return judged;
}

} // namespace rpcrdma::bench
