// SPDX-License-Identifier: BSD-3-Clause
#include "ping/ping.hpp"

#include "common/console.hpp"

#include <CLI/CLI.hpp>
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <numeric>
#include <optional>

namespace rpcrdma::cli {
namespace {

using std::chrono::steady_clock;

constexpr std::uint32_t nfs_program = 100003;
constexpr std::uint32_t null_procedure = 0;

struct ping_flags {
  url server;
  transport_flags transport;
  unsigned count = 5;
  double timeout = 5;
  std::uint32_t program = nfs_program;
  std::uint32_t version = 3;
  bool json = false;
};

struct ping_result {
  connection_info negotiated;
  std::uint32_t credits = 0;
  std::string answer;                 ///< The last reply's status.
  std::vector<double> round_trips_us; ///< In the order of the calls. Never empty.

  [[nodiscard]] double least() const { return std::ranges::min(round_trips_us); }
  [[nodiscard]] double most() const { return std::ranges::max(round_trips_us); }
  [[nodiscard]] double mean() const {
    return std::accumulate(round_trips_us.begin(), round_trips_us.end(), 0.0) /
           static_cast<double>(round_trips_us.size());
  }
};

ping_result measure(const ping_flags& flags) {
  const auto timeout =
      std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(flags.timeout));
  ping_result result;
  steady_clock::time_point sent;
  std::optional<error> outcome;

  client_options options{.transport = flags.transport.connection, .reconnect_attempts = 0};
  options.reserved_port = flags.server.scheme == scheme::tcp && may_use_reserved_port();
  options.transport.connect_timeout = timeout;
  options.on_connect = [&](const connection& link) {
    result.negotiated = link.info();
    sent = steady_clock::now(); // The first call has waited for this.
  };
  context owner(flags.transport.context);
  engine driver(owner);
  client requester(driver, flags.server, std::move(options));

  const auto on_reply = [&](const error& failure, const reply& answer) {
    outcome = failure;
    if (failure)
      return;
    const std::chrono::duration<double, std::micro> round_trip = steady_clock::now() - sent;
    result.round_trips_us.push_back(round_trip.count());
    result.answer = wire::describe(answer.header());
    result.credits = requester.connection().credits();
  };
  while (result.round_trips_us.size() < flags.count) {
    outcome.reset();
    sent = steady_clock::now();
    requester.call(requester.start_call(flags.program, flags.version, null_procedure),
                   {.timeout = timeout}, on_reply);
    while (!outcome)
      driver.run_once();
    if (*outcome)
      throw exception(*outcome);
  }
  return result;
}

void print_text(const ping_flags& flags, const ping_result& result) {
  const auto row = [](std::string_view label, const std::string& value) {
    fmt::print("{:<21}{}\n", label, printable(value));
  };
  const connection_info& link = result.negotiated;
  row("server", fmt::format("{} ({})", flags.server.to_string(), link.peer.to_string()));
  row("answer",
      fmt::format("{} (program {}, version {})", result.answer, flags.program, flags.version));
  row("calls", std::to_string(result.round_trips_us.size()));
  row("round trip", fmt::format("min {:.1f} us, mean {:.1f} us, max {:.1f} us", result.least(),
                                result.mean(), result.most()));
  row("device", link.device);
  if (flags.server.scheme == scheme::tcp)
    return; // It negotiates nothing.
  row("inline thresholds",
      fmt::format("send {} bytes, receive {} bytes", link.send_threshold, link.receive_threshold));
  row("credits", std::to_string(result.credits));
  row("registration", to_string(link.registration));
  row("remote invalidation", link.remote_invalidation ? "yes" : "no");
}

void print_json(const ping_flags& flags, const ping_result& result) {
  const connection_info& link = result.negotiated;
  const nlohmann::ordered_json report{{"url", printable(flags.server.to_string())},
                                      {"peer", link.peer.to_string()},
                                      {"program", flags.program},
                                      {"version", flags.version},
                                      {"answer", result.answer},
                                      {"round_trips_us", result.round_trips_us},
                                      {"min_us", result.least()},
                                      {"mean_us", result.mean()},
                                      {"max_us", result.most()},
                                      {"device", printable(link.device)},
                                      {"send_threshold", link.send_threshold},
                                      {"receive_threshold", link.receive_threshold},
                                      {"credits", result.credits},
                                      {"registration", to_string(link.registration)},
                                      {"remote_invalidation", link.remote_invalidation}};
  fmt::print("{}\n", report.dump(2));
}

} // namespace

action declare_ping(CLI::App& app) {
  const auto flags = std::make_shared<ping_flags>();
  add_url(app, "url", flags->server, "rdma://host[:port], iwarp://host[:port] or tcp://host[:port]")
      ->required();
  app.add_option("-c,--count", flags->count, "How many calls to make")
      ->transform(whole_number(1, 1'000'000))
      ->capture_default_str();
  add_timeout(app, flags->timeout, "Seconds to wait for each reply");
  app.add_option("--program", flags->program, "The RPC program to call; the default is NFS")
      ->transform(whole_number(0, UINT32_MAX))
      ->capture_default_str();
  app.add_option("--program-version", flags->version, "Its version")
      ->transform(whole_number(0, UINT32_MAX))
      ->capture_default_str();
  app.add_flag("--json", flags->json, "Print the result as JSON");
  add_transport_flags(app, flags->transport);

  return [flags] {
    (flags->json ? print_json : print_text)(*flags, measure(*flags));
    return 0;
  };
}

} // namespace rpcrdma::cli
