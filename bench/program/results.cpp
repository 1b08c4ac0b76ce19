// SPDX-License-Identifier: BSD-3-Clause
#include "program/results.hpp"

#include "common/console.hpp"
#include "load/host.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace rpcrdma::bench {
namespace {

constexpr const char* contenders_legend =
    "Figures are medians of the rounds; the spread is the lowest and highest calls/s. CPU is\n"
    "client+server. \"ours\" is librpcrdma's speed as a multiple of that row's, waiting in the "
    "same\n"
    "way if it was run so: by p50 with one call in flight or at a fixed rate, else by calls/s.";
constexpr const char* servers_legend =
    "Figures are medians of the rounds; the spread is the lowest and highest calls/s. CPU is this\n"
    "process's alone. Speed goes by p50 with one call in flight or at a fixed rate, else by "
    "calls/s.";

double speed_ratio(const workload_result& one, const contender_result& first,
                   const contender_result& second) {
  std::vector<double> ratios;
  ratios.reserve(first.rounds.size());
  for (std::size_t round = 0; round < first.rounds.size(); ++round) {
    ratios.push_back(
        one.speedup(first.rounds[round].*one.decider(), second.rounds[round].*one.decider()));
  }
  return spread_of(std::move(ratios)).median;
}

std::string aligned(const cells& table) {
  std::vector<std::size_t> widths(table.front().size());
  for (const auto& row : table)
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  std::string text;
  for (const auto& row : table) {
    text += fmt::format("  {:<{}}", row.front(), widths.front());
    for (std::size_t column = 1; column < row.size(); ++column)
      text += fmt::format("  {:>{}}", row[column], widths[column]);
    text.erase(text.find_last_not_of(' ') + 1) += '\n';
  }
  return text;
}

std::string change_text(const std::optional<change>& since) {
  if (!since)
    return "-";
  const char* kind = since->is_loss() ? "a loss" : "a gain";
  return fmt::format("{:+.0f}%, {}", (since->speedup - 1) * 100,
                     since->beyond_spread ? kind : "in spread");
}

} // namespace

spread spread_of(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  if (values.empty())
    values.push_back(std::numeric_limits<double>::quiet_NaN());
  std::ranges::sort(values);
  return {(values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2, values.front(),
          values.back()};
}

spread contender_result::of(metric which) const {
  std::vector<double> values;
  values.reserve(rounds.size());
  for (const figures& round : rounds)
    values.push_back(round.*which);
  return spread_of(std::move(values));
}

bool workload_result::is_about_latency() const noexcept {
  return load.rate > 0 || load.depth * load.connections == 1;
}

metric workload_result::decider() const noexcept {
  return is_about_latency() ? &figures::p50_us : &figures::calls_per_second;
}

double workload_result::speedup(double value, double other) const noexcept {
  return is_about_latency() ? other / value : value / other;
}

std::optional<change> workload_result::change_of(const contender_result& one) const {
  if (!one.baseline)
    return std::nullopt;
  const spread now = one.of(decider());
  return change{speedup(now.median, one.baseline->median), !now.overlaps(*one.baseline)};
}

double workload_result::library_against(const contender_result& other) const {
  double alike = std::numeric_limits<double>::quiet_NaN();
  double any = alike;
  for (const contender_result& ours : contenders) {
    if (ours.kind != contender::library || other.kind == contender::library)
      continue;
    const double ratio = speed_ratio(*this, ours, other);
    any = std::fmax(any, ratio);
    if (ours.spins == other.spins)
      alike = std::fmax(alike, ratio);
  }
  return std::isnan(alike) ? any : alike;
}

std::string workload_result::tcp_winners() const {
  std::vector<std::string> winners;
  for (const contender_result& other : contenders) {
    const double ratio = library_against(other);
    const bool is_bare =
        other.kind == contender::bare_socket || other.kind == contender::bare_verbs;
    if (!is_bare && ratio < 0.995)
      winners.push_back(fmt::format("{}, by {:.0f}%", other.name, (100 / ratio) - 100));
  }
  return fmt::format("{}", fmt::join(winners, "; "));
}

std::string size_text(double bytes) {
  if (bytes != 0 && std::fmod(bytes, 0x1p20) == 0)
    return fmt::format("{:.0f} MiB", bytes / 0x1p20);
  if (bytes != 0 && std::fmod(bytes, 0x1p10) == 0)
    return fmt::format("{:.0f} KiB", bytes / 0x1p10);
  return fmt::format("{:.0f} B", bytes);
}

std::string number_text(double value) {
  if (!std::isfinite(value))
    return "-";
  for (const auto& [unit, letter] : {std::pair{1e9, 'G'}, {1e6, 'M'}, {1e3, 'k'}})
    if (value >= unit * 0.9995)
      return fmt::format("{:.3g}{}", value / unit, letter);
  return fmt::format("{:.3g}", value);
}

std::string time_text(double microseconds) {
  if (microseconds >= 999.5e3)
    return number_text(microseconds / 1e6) + " s";
  return microseconds >= 999.5 ? number_text(microseconds / 1e3) + " ms"
                               : number_text(microseconds) + " us";
}

std::string speed_text(const workload_result& one, double value) {
  if (one.is_about_latency())
    return time_text(value);
  if (one.load.size == 0)
    return number_text(value) + " calls/s";
  std::string text = number_text(value * double(one.load.size));
  return text.insert(text.find_last_not_of("kMG") + 1, " ") + "B/s";
}

std::string name_of(const workload& load) {
  const std::string call = load.op == operation::mixed
                               ? fmt::format("mix ({}% reads)", load.read_share)
                               : to_string(load.op);
  return fmt::format("{}{}{}", load.random ? "random " : "", load.stable ? "stable " : "", call);
}

std::string title_of(const workload& load) {
  std::string title = name_of(load);
  if (has_payload(load.op))
    title += " " + size_text(static_cast<double>(load.size));
  title += fmt::format(", depth {}", load.depth);
  if (load.connections != 1)
    title += fmt::format(", {} connections", load.connections);
  if (load.rate > 0)
    title += fmt::format(", at {} calls/s", number_text(load.rate));
  return title;
}

cells cells_of(const workload_result& one) {
  const bool of_servers = one.is_of_servers();
  const bool has_baseline = std::ranges::any_of(
      one.contenders, [](const contender_result& each) { return each.baseline.has_value(); });
  cells table{{of_servers ? "server" : "contender", "calls/s", "spread", "bytes/s", "p50 us",
               "p99 us", "p99.9 us", "CPU us/call", "CPU s/GiB"}};
  if (!of_servers)
    table.front().emplace_back("ours");
  if (one.load.rate > 0)
    table.front().emplace_back("not sent");
  if (has_baseline)
    table.front().emplace_back("since baseline");
  for (const contender_result& each : one.contenders) {
    const auto median = [&each](metric which) { return number_text(each.of(which).median); };
    const auto cpu = [&](metric client, metric server) {
      return of_servers ? median(client) : median(client) + "+" + median(server);
    };
    const bool has_bytes = one.load.size != 0;
    const spread rate = each.of(&figures::calls_per_second);
    table.push_back(
        {cli::printable(each.name), number_text(rate.median),
         number_text(rate.low) + ".." + number_text(rate.high),
         has_bytes ? median(&figures::bytes_per_second) : "-", median(&figures::p50_us),
         median(&figures::p99_us), median(&figures::p999_us),
         cpu(&figures::client_cpu_us_per_call, &figures::server_cpu_us_per_call),
         has_bytes ? cpu(&figures::client_cpu_s_per_gib, &figures::server_cpu_s_per_gib) : "-"});
    if (const double ratio = one.library_against(each); !of_servers)
      table.back().push_back(std::isnan(ratio) ? "" : fmt::format("{:.2f}x", ratio));
    if (one.load.rate > 0)
      table.back().push_back(median(&figures::calls_not_sent));
    if (has_baseline)
      table.back().push_back(change_text(one.change_of(each)));
  }
  return table;
}

std::vector<std::string> remarks_on(const workload_result& one) {
  std::vector<std::string> remarks;
  for (const contender_result& each : one.contenders)
    if (each.kind == contender::tirpc && !each.detail.empty())
      remarks.push_back(fmt::format("{}: {}.", each.name, each.detail));
  remarks.insert(remarks.end(), one.notes.begin(), one.notes.end());
  return remarks;
}

std::span<const std::pair<const char*, metric>> named_metrics() {
  static constexpr auto all = std::to_array<std::pair<const char*, metric>>({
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
      {"credit_waits", &figures::credit_waits},
      {"slot_waits", &figures::slot_waits},
      {"memory_waits", &figures::memory_waits},
  });
  return all;
}

std::string comparison::legend() const {
  return is_of_servers() ? servers_legend : contenders_legend;
}

std::string to_text(const comparison& results) {
  std::string text;
  for (const auto& [name, value] : results.settings)
    text += fmt::format("{:<10} {}\n", name, cli::printable(value));
  text += fmt::format("\n{}\n", results.legend());
  if (results.software_rdma)
    text += fmt::format("{}\n", software_notice);
  for (const std::string& note : results.notes)
    text += cli::printable(note) + '\n';
  for (const workload_result& one : results.workloads) {
    text += fmt::format("\n{}\n{}", title_of(one.load), aligned(cells_of(one)));
    for (const std::string& remark : remarks_on(one))
      text += fmt::format("  {}\n", cli::printable(remark));
    if (const std::string winners = one.tcp_winners(); !winners.empty())
      text += fmt::format("  TCP wins: {}.\n", winners);
    if (const verdict judged = verdict_on(one); !judged.text.empty())
      text += fmt::format("  Verdict: {}\n", cli::printable(judged.text));
  }
  return text;
}

std::string to_text(const setup& client, const round_result& result) {
  const figures& got = result.measured;
  std::string text =
      fmt::format("{}, {}, to {}\n", title_of(client.load),
                  client.threads.poll ? "spinning" : "sleeping", client.address.to_string());
  if (!result.negotiated.empty())
    text += fmt::format("  connection  {}\n", result.negotiated);
  text += fmt::format("  calls       {:.0f} in {:.2f} s{}\n", got.calls, got.seconds,
                      client.load.check ? ", every payload checked" : "");
  if (got.calls_not_sent > 0)
    text += fmt::format("  not sent    {:.0f}: the rate is too high\n", got.calls_not_sent);
  text += fmt::format("  rate        {:.0f} calls/s, {:.1f} MB/s\n", got.calls_per_second,
                      got.bytes_per_second / 1e6);
  text +=
      fmt::format("  latency     p50 {:.1f} us, p99 {:.1f} us, p99.9 {:.1f} us, max {:.1f} us\n",
                  got.p50_us, got.p99_us, got.p999_us, got.max_us);
  text += fmt::format(
      "  client CPU  {:.2f} us/call{}\n", got.client_cpu_us_per_call,
      client.load.size == 0 ? "" : ", " + number_text(got.client_cpu_s_per_gib) + " s/GiB");
  if (is_software_device(result.device))
    text += fmt::format("{}\n", software_notice);
  return text;
}

} // namespace rpcrdma::bench
