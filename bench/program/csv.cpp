// SPDX-License-Identifier: BSD-3-Clause
// The results for a spreadsheet (RFC 4180): one row for each contender on each workload.

#include "common/console.hpp"
#include "program/results.hpp"

#include <fmt/format.h>

#include <cmath>

namespace rpcrdma::bench {
namespace {

/// A spreadsheet would run a text that starts as a formula does.
std::string text_field(std::string_view text) {
  std::string field = text.find_first_of("=+-@") == 0 ? "\"'" : "\"";
  for (const char each : cli::printable(text))
    field.append(each == '"' ? 2 : 1, each);
  return field + '"';
}

std::string number_field(double value) {
  return std::isfinite(value) ? fmt::format("{:.12g}", std::round(value * 1e4) / 1e4) : "";
}

} // namespace

std::string to_csv(const comparison& results) {
  std::string text = "op,size,depth,connections,rate,checked,random,stable,read_share,contender";
  for (const auto& [name, which] : named_metrics())
    text += fmt::format(",{}", name);
  text +=
      ",lowest_calls_per_second,highest_calls_per_second,baseline_speedup,software_rdma,verdict\n";

  for (const workload_result& one : results.workloads) {
    const workload& load = one.load;
    for (const contender_result& each : one.contenders) {
      text += fmt::format("{},{},{},{},{},{},{},{},{},{}", to_string(load.op), load.size,
                          load.depth, load.connections, number_field(load.rate), load.check,
                          load.random, load.stable,
                          load.op == operation::mixed ? std::to_string(load.read_share) : "",
                          text_field(each.name));
      for (const auto& [name, which] : named_metrics())
        text += ',' + number_field(each.of(which).median);
      const spread rate = each.of(&figures::calls_per_second);
      const auto since = one.change_of(each);
      text += fmt::format(",{},{},{},{},{}\n", number_field(rate.low), number_field(rate.high),
                          since ? number_field(since->speedup) : "", results.software_rdma,
                          text_field(verdict_on(one).text));
    }
  }
  return text;
}

} // namespace rpcrdma::bench
