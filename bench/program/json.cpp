// SPDX-License-Identifier: BSD-3-Clause
#include "load/host.hpp"
#include "program/results.hpp"

#include <nlohmann/json.hpp>

#include <array>

namespace rpcrdma::bench {
namespace {

using json = nlohmann::ordered_json;

/// What is not known, or does not apply, is NaN here and null in the JSON.
constexpr auto json_metrics = std::to_array<std::pair<const char*, metric>>({
    {"calls", &figures::calls},
    {"seconds", &figures::seconds},
    {"calls_per_second", &figures::calls_per_second},
    {"bytes_per_second", &figures::bytes_per_second},
    {"p50_us", &figures::p50_us},
    {"p99_us", &figures::p99_us},
    {"p999_us", &figures::p999_us},
    {"max_us", &figures::max_us},
    {"client_cpu_us_per_call", &figures::client_cpu_us_per_call},
    {"server_cpu_us_per_call", &figures::server_cpu_us_per_call},
    {"client_cpu_s_per_gib", &figures::client_cpu_s_per_gib},
    {"server_cpu_s_per_gib", &figures::server_cpu_s_per_gib},
    {"calls_not_sent", &figures::calls_not_sent},
});

void put_metric(json& into, const char* name, metric which, double value) {
  if (which == &figures::calls || which == &figures::calls_not_sent)
    into[name] = static_cast<std::uint64_t>(value);
  else
    into[name] = value;
}

json json_of(const workload& load) {
  return {{"op", to_string(load.op)},        {"size", load.size}, {"depth", load.depth},
          {"connections", load.connections}, {"rate", load.rate}, {"checked", load.check}};
}

json json_of(const figures& round) {
  json object;
  for (const auto& [name, which] : json_metrics)
    put_metric(object, name, which, round.*which);
  return object;
}

json json_of(const heat& one, const standing& each) {
  json object{{"name", each.name}, {"spinning", each.spins}, {"detail", each.detail}};
  for (const auto& [name, which] : json_metrics)
    put_metric(object, name, which, each.of(which).median);
  object["library_speedup"] = one.library_against(each);
  for (const figures& round : each.rounds)
    object["rounds"].push_back(json_of(round));
  return object;
}

std::string dump(const json& document) {
  return document.dump(2, ' ', false, json::error_handler_t::replace) + '\n';
}

} // namespace

std::string to_json(const setup& client, const round_result& result) {
  json document{
      {"url", client.address.to_string()},   {"device", result.device},
      {"negotiated", result.negotiated},     {"software_rdma", is_software_device(result.device)},
      {"threads", client.threads.threads},   {"spinning", client.threads.poll},
      {"idle_connections", client.load.idle}};
  document.update(json_of(client.load));
  document.update(json_of(result.measured));
  return dump(document);
}

std::string to_json(const comparison& results) {
  json document{{"software_rdma", results.software_rdma}};
  for (const auto& [name, value] : results.settings)
    document["settings"][name] = value;
  for (const heat& one : results.heats) {
    json object = json_of(one.load);
    object["tcp_wins"] = !one.tcp_winners().empty();
    for (const standing& each : one.standings)
      object["contenders"].push_back(json_of(one, each));
    document["workloads"].push_back(std::move(object));
  }
  return dump(document);
}

} // namespace rpcrdma::bench
