// SPDX-License-Identifier: BSD-3-Clause
#include "load/host.hpp"
#include "program/results.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

namespace rpcrdma::bench {
namespace {

using json = nlohmann::ordered_json;

/// What is not known, or does not apply, is NaN here and null in the JSON.
void put_metric(json& into, const char* name, metric which, double value) {
  const bool is_count = which == &figures::calls || which == &figures::calls_not_sent ||
                        which == &figures::credit_waits || which == &figures::slot_waits ||
                        which == &figures::memory_waits;
  if (is_count && !std::isnan(value))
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
  for (const auto& [name, which] : named_metrics())
    put_metric(object, name, which, round.*which);
  return object;
}

json json_of(const workload_result& one, const contender_result& each) {
  json object{{"name", each.name}, {"spinning", each.spins}, {"detail", each.detail}};
  for (const auto& [name, which] : named_metrics())
    put_metric(object, name, which, each.of(which).median);
  object["library_speedup"] = one.library_against(each);
  if (const auto since = one.change_of(each))
    object["baseline"] = {{"speedup", since->speedup}, {"beyond_spread", since->beyond_spread}};
  for (const figures& round : each.rounds)
    object["rounds"].push_back(json_of(round));
  return object;
}

void put_server_fields(json& into, const workload_result& one) {
  const verdict judged = verdict_on(one);
  into["tcp_wins"] = judged.tcp_wins;
  into["random"] = one.load.random;
  into["stable"] = one.load.stable;
  into["read_share"] = one.load.op == operation::mixed ? json(one.load.read_share) : json();
  into["verdict"] = judged.text.empty() ? json() : json(judged.text);
  into["faster"] = judged.winner != nullptr ? json(judged.winner->name) : json();
  into["notes"] = one.notes;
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
  document["notes"] = results.notes;
  for (const auto& [name, sent] : results.totals)
    document["totals"][name] = {{"null", sent.null},
                                {"getattr", sent.getattr},
                                {"read", sent.read},
                                {"write", sent.write},
                                {"commit", sent.commit}};
  for (const workload_result& one : results.workloads) {
    json object = json_of(one.load);
    object["tcp_wins"] = !one.tcp_winners().empty();
    if (one.is_of_servers())
      put_server_fields(object, one);
    for (const contender_result& each : one.contenders)
      object["contenders"].push_back(json_of(one, each));
    document["workloads"].push_back(std::move(object));
  }
  return dump(document);
}

} // namespace rpcrdma::bench
