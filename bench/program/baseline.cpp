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

heat heat_in(const nlohmann::json& object) {
  heat old{workload_in(object)};
  for (const nlohmann::json& entry : list_in(object, "contenders")) {
    standing& each = old.standings.emplace_back(standing{entry.at("name").get<std::string>()});
    for (const nlohmann::json& round : list_in(entry, "rounds"))
      each.rounds.push_back({.calls_per_second = round.at("calls_per_second").get<double>(),
                             .p50_us = round.at("p50_us").get<double>()});
    if (each.of(old.decider()).median <= 0)
      throw std::invalid_argument("it has no speed for " + each.name);
  }
  return old;
}

std::string_view scheme_in(std::string_view name) { return name.substr(0, name.find("://")); }

const standing* named_in(const heat& one, const std::string& name) {
  const auto found = std::ranges::find(one.standings, name, &standing::name);
  return found == one.standings.end() ? nullptr : &*found;
}

/// The only standing of `one` with this scheme whose name is not in `other`.
const standing* only_unmatched(const heat& one, const heat& other, std::string_view scheme) {
  const standing* found = nullptr;
  for (const standing& each : one.standings)
    if (scheme_in(each.name) == scheme && named_in(other, each.name) == nullptr &&
        std::exchange(found, &each) != nullptr)
      return nullptr;
  return found;
}

const standing* counterpart_of(const standing& each, const heat& now, const heat& old) {
  if (const standing* same = named_in(old, each.name))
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
      heats_.push_back(heat_in(object));
    settings_ = document.value("settings", settings_);
  } catch (const nlohmann::json::exception& cause) {
    throw refusal(cause);
  } catch (const std::invalid_argument& cause) {
    throw refusal(cause);
  }
}

const heat* baseline::heat_of(const workload& load) const {
  const auto found = std::ranges::find(heats_, load, &heat::load);
  return found == heats_.end() ? nullptr : &*found;
}

void baseline::require_any_of(const std::vector<workload>& loads) const {
  if (std::ranges::none_of(loads,
                           [this](const workload& load) { return heat_of(load) != nullptr; }))
    throw std::runtime_error(fmt::format(
        "the baseline {} has none of this run's workloads: its first is \"{}\", {} --check", path_,
        title_of(heats_.front().load), heats_.front().load.check ? "with" : "without"));
}

void baseline::apply_to(comparison& results) const {
  std::size_t matched = 0;
  std::size_t all = 0;
  for (heat& now : results.heats) {
    const heat* old = heat_of(now.load);
    all += now.standings.size();
    for (standing& each : now.standings)
      if (const standing* before = old != nullptr ? counterpart_of(each, now, *old) : nullptr) {
        each.baseline = before->of(now.decider());
        ++matched;
      }
  }
  if (matched == 0)
    throw std::runtime_error(
        fmt::format("the baseline {} has none of this run's contenders: its first is \"{}\"", path_,
                    heats_.front().standings.front().name));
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
