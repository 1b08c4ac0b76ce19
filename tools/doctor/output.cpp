// SPDX-License-Identifier: BSD-3-Clause
// Names and log lines come from the system, and errors from a peer: all go through `printable`.

#include "common/console.hpp"
#include "doctor/report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

namespace rpcrdma::doctor {
namespace {

using json = nlohmann::ordered_json;

const char* label_of(verdict given, const char* for_finding) {
  switch (given) {
  case verdict::ok:
    return "ok";
  case verdict::note:
    return "note";
  case verdict::finding:
    return for_finding;
  case verdict::skipped:
    break;
  }
  return "skipped";
}

void print_entries(const std::vector<entry>& entries) {
  for (const entry& each : entries) {
    if (each.text.empty())
      fmt::print("{:<9}{}\n", "skipped", each.check);
    else
      fmt::print("{:<9}{:<15}{}\n", label_of(each.verdict, "FAIL"), each.check,
                 cli::printable(each.text));
    if (!each.fix.empty())
      fmt::print("{:<24}fix: {}\n", "", cli::printable(each.fix));
  }
  if (!entries.empty())
    fmt::print("\n");
}

json to_array(const std::vector<entry>& entries, const char* text_key) {
  json array = json::array();
  for (const entry& each : entries) {
    json& item =
        array.emplace_back(json{{"check", each.check}, {text_key, cli::printable(each.text)}});
    if (!each.fix.empty())
      item["fix"] = cli::printable(each.fix);
  }
  return array;
}

const entry* failed_step(const report& results) {
  const auto found = std::ranges::find(results.steps, verdict::finding, &entry::verdict);
  return found != results.steps.end() ? &*found : nullptr;
}

void print_conclusion(const report& results) {
  const std::size_t count = results.all(verdict::finding).size();
  if (count == 0)
    fmt::print("all is well\n");
  else if (const entry* step = failed_step(results))
    fmt::print("{} finding{}; the step that fails is: {}\n", count, count == 1 ? "" : "s",
               step->check);
  else
    fmt::print("{} finding{}\n", count, count == 1 ? "" : "s");
}

} // namespace

void print_text(const report& results) {
  const bool is_self_test = !results.facts.empty();
  if (is_self_test) {
    fmt::print("----- rpcrdma self-test: for a bug report, paste from here -----\n");
    for (const fact& each : results.facts)
      fmt::print("{:<24}{}\n", each.name, cli::printable(each.value));
    fmt::print("\n");
  }
  print_entries(results.checks);
  print_entries(results.steps);
  print_conclusion(results);
  if (is_self_test)
    fmt::print("----- to here -----\n");
}

void print_json(const report& results) {
  json steps = json::array();
  for (const entry& step : results.steps)
    steps.push_back(json{{"step", step.check},
                         {"status", label_of(step.verdict, "failed")},
                         {"text", cli::printable(step.text)}});
  const entry* failed = failed_step(results);
  const auto findings = results.all(verdict::finding);
  json whole{{"ok", findings.empty()},
             {"findings", to_array(findings, "cause")},
             {"notes", to_array(results.all(verdict::note), "text")},
             {"passed", to_array(results.all(verdict::ok), "text")},
             {"steps", steps},
             {"failed_step", failed != nullptr ? json(failed->check) : json()}};
  if (!results.facts.empty())
    whole["skipped"] = to_array(results.all(verdict::skipped), "text");
  for (const fact& each : results.facts)
    whole["system"][each.name] = cli::printable(each.value);
  fmt::print("{}\n", whole.dump(2));
}

} // namespace rpcrdma::doctor
