// SPDX-License-Identifier: BSD-3-Clause
#include "program/baseline.hpp"

#include "load/host.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace rpcrdma::bench {
namespace {

const nlohmann::json& list_in(const nlohmann::json& object, const char* key) {
  const nlohmann::json& list = object.at(key);
  if (!list.is_array() || list.empty())
    throw std::invalid_argument(fmt::format("it has no {}", key));
  return list;
}

template <class Number> Number number_in(const nlohmann::json& object, const char* key) {
  const double value = object.at(key).get<double>();
  if (value < 0 || value > double(std::numeric_limits<std::uint32_t>::max()))
    throw std::invalid_argument(fmt::format("its {} is out of range", key));
  return static_cast<Number>(value);
}

workload workload_in(const nlohmann::json& object) {
  workload load;
  const auto name = object.at("op").get<std::string>();
  for (const operation op :
       {operation::getattr, operation::read, operation::write, operation::mixed})
    if (name == to_string(op))
      load.op = op;
  if (name != to_string(load.op))
    throw std::invalid_argument("it has the unknown operation " + name);
  load.size = number_in<std::size_t>(object, "size");
  load.depth = number_in<unsigned>(object, "depth");
  load.connections = number_in<unsigned>(object, "connections");
  load.rate = number_in<double>(object, "rate");
  load.check = object.at("checked").get<bool>();
  load.random = object.value("random", false);
  load.stable = object.value("stable", false);
  if (load.op == operation::mixed)
    load.read_share = number_in<unsigned>(object, "read_share");
  return load;
}

workload_result result_in(const nlohmann::json& object) {
  workload_result old{workload_in(object)};
  for (const nlohmann::json& entry : list_in(object, "contenders")) {
    contender_result& each =
        old.contenders.emplace_back(contender_result{entry.at("name").get<std::string>()});
    for (const nlohmann::json& round : list_in(entry, "rounds"))
      each.rounds.push_back({.calls_per_second = round.at("calls_per_second").get<double>(),
                             .p50_us = round.at("p50_us").get<double>()});
    if (each.of(old.decider()).median <= 0)
      throw std::invalid_argument("it has no speed for " + each.name);
  }
  return old;
}

std::string_view scheme_in(std::string_view name) { return name.substr(0, name.find("://")); }

const contender_result* named_in(const workload_result& one, const std::string& name) {
  const auto found = std::ranges::find(one.contenders, name, &contender_result::name);
  return found == one.contenders.end() ? nullptr : &*found;
}

/// The only contender of `one` with this scheme whose name is not in `other`.
const contender_result* only_unmatched(const workload_result& one, const workload_result& other,
                                       std::string_view scheme) {
  const contender_result* found = nullptr;
  for (const contender_result& each : one.contenders)
    if (scheme_in(each.name) == scheme && named_in(other, each.name) == nullptr &&
        std::exchange(found, &each) != nullptr)
      return nullptr;
  return found;
}

const contender_result* counterpart_of(const contender_result& each, const workload_result& now,
                                       const workload_result& old) {
  if (const contender_result* same = named_in(old, each.name))
    return same;
  const std::string_view scheme = scheme_in(each.name);
  return only_unmatched(now, old, scheme) == &each ? only_unmatched(old, now, scheme) : nullptr;
}

} // namespace

baseline::baseline(std::string path) : path_(std::move(path)) {
  std::ifstream file(path_);
  if (!file || (file.peek(), file.bad()))
    throw_errno("cannot read the baseline " + path_);
  const auto refusal = [this](const std::exception& cause) {
    return std::runtime_error(
        fmt::format("the baseline {} is not what --json prints: {}", path_, cause.what()));
  };
  try {
    const nlohmann::json document = nlohmann::json::parse(file);
    for (const nlohmann::json& object : list_in(document, "workloads"))
      results_.push_back(result_in(object));
    settings_ = document.value("settings", settings_);
  } catch (const nlohmann::json::exception& cause) {
    throw refusal(cause);
  } catch (const std::invalid_argument& cause) {
    throw refusal(cause);
  }
}

const workload_result* baseline::result_of(const workload& load) const {
  const auto found = std::ranges::find(results_, load, &workload_result::load);
  return found == results_.end() ? nullptr : &*found;
}

void baseline::require_any_of(const std::vector<workload>& loads) const {
  if (std::ranges::none_of(loads,
                           [this](const workload& load) { return result_of(load) != nullptr; }))
    throw std::runtime_error(fmt::format(
        "the baseline {} has none of this run's workloads: its first is \"{}\", {} --check", path_,
        title_of(results_.front().load), results_.front().load.check ? "with" : "without"));
}

void baseline::apply_to(comparison& results) const {
  std::size_t matched = 0;
  std::size_t all = 0;
  for (workload_result& now : results.workloads) {
    const workload_result* old = result_of(now.load);
    all += now.contenders.size();
    for (contender_result& each : now.contenders)
      if (const contender_result* before =
              old != nullptr ? counterpart_of(each, now, *old) : nullptr) {
        each.baseline = before->of(now.decider());
        ++matched;
      }
  }
  if (matched == 0)
    throw std::runtime_error(
        fmt::format("the baseline {} has none of this run's contenders: its first is \"{}\"", path_,
                    results_.front().contenders.front().name));
  results.settings.emplace_back(
      "baseline", fmt::format("{}, which has {} of these {} rows", path_, matched, all));
  for (const auto& [name, value] : results.settings)
    if (const auto old = settings_.find(name);
        old != settings_.end() && old->second != value &&
        (name == "nfs" || name == "files" || name == "transport" || name == "method"))
      results.notes.push_back(
          fmt::format("The baseline differs in \"{}\": {}.", name, old->second));
}

} // namespace rpcrdma::bench
