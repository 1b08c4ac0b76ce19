// SPDX-License-Identifier: BSD-3-Clause
#include "common/console.hpp"
#include "load/host.hpp"
#include "program/commands.hpp"
#include "program/control.hpp"
#include "program/results.hpp"

#include <fmt/format.h>

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iostream>
#include <optional>

namespace rpcrdma::bench {
namespace {

/// A contender with all of its settings.
struct entrant {
  std::string name;
  setup client;
  unsigned server_threads = 1;
  std::string detail{};
};

/// One line that is rewritten on a terminal; elsewhere, a line for each workload.
class progress_line {
public:
  progress_line() = default;
  progress_line(const progress_line&) = delete;
  progress_line& operator=(const progress_line&) = delete;
  ~progress_line() { show(""); }

  void begin(std::size_t number, std::size_t total, const workload& load) {
    heading_ = fmt::format("[{}/{}] {}", number, total, title_of(load));
    if (is_terminal_)
      show(heading_);
    else
      cli::say(heading_);
  }
  void round(unsigned number, unsigned total) const {
    show(fmt::format("{}: round {} of {}", heading_, number, total));
  }

private:
  void show(std::string_view line) const {
    if (is_terminal_)
      std::cerr << "\r\033[K" << line;
  }

  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  std::string heading_;
};

std::vector<workload> workloads_of(const compare_options& options) {
  std::vector<workload> loads;
  workload load = options.client.load;
  for (const operation op : options.operations) {
    const bool is_null = op == operation::null;
    std::vector<unsigned> depths = options.depths;
    if (depths.empty())
      depths = is_null ? std::vector{1U, 8U, 64U} : std::vector{1U, 8U};
    for (const std::size_t size : is_null ? std::vector<std::size_t>{0} : options.sizes)
      for (const unsigned depth : depths)
        for (const unsigned connections : options.connections) {
          load.op = op;
          load.size = size;
          load.depth = depth;
          load.connections = connections;
          load.validate(options.client.transport.connection.max_payload);
          loads.push_back(load);
        }
  }
  return loads;
}

class referee {
public:
  explicit referee(const compare_options& options)
      : options_(&options), control_(options.client.address, options.client.transport),
        registrations_(wants("library") ? find_registrations() : std::vector<registration>()) {
    const cli::thread_flags& threads = options.client.threads;
    results_.software_rdma = is_software_device(control_.link().device);
    results_.settings = {
        {"address", options.client.address.to_string()},
        {"device", control_.link().device},
        {"client", describe_host(threads.cpus)},
        {"server", control_.server_host()},
        {"transport", describe_transport()},
        {"method", fmt::format("{} interleaved rounds of {} s, each after {} s of warm-up; "
                               "threads on each end: {}; payloads {}checked",
                               options.rounds, options.seconds, options.warm_up, threads.threads,
                               options.client.load.check ? "" : "not ")}};
  }

  comparison judge(const std::vector<workload>& loads) && {
    for (const workload& load : loads) {
      progress_.begin(results_.heats.size() + 1, loads.size(), load);
      results_.heats.push_back(hold_heat(load));
    }
    return std::move(results_);
  }

private:
  [[nodiscard]] std::string describe_transport() const {
    const connection_options& link = options_->client.transport.connection;
    std::string text = fmt::format("inline {}, {} credits", link.inline_size, link.credits);
    const bool on_loopback =
        cli::is_loopback(control_.link().local) && cli::is_loopback(control_.link().peer);
    if (options_->client.address.scheme == scheme::iwarp)
      text += link.crc || !on_loopback ? ", MPA CRC on" : ", MPA CRC off";
    return link.remote_invalidation ? text : text + ", no remote invalidation";
  }

  [[nodiscard]] bool wants(std::string_view name) const {
    return std::ranges::find(options_->contenders, name) != options_->contenders.end();
  }

  /// Every mode that the device has, unless one was asked for. `iwarp://` has only its own.
  [[nodiscard]] std::vector<registration> find_registrations() const {
    setup trial = options_->client;
    registration& mode = trial.transport.connection.registration;
    if (trial.address.scheme != scheme::rdma || mode != registration::automatic)
      return {mode};
    mode = registration::window;
    try {
      run_round({.load = workload{}}, make_requesters(trial));
    } catch (const exception& failure) {
      if (failure.cause() != errc::unsupported)
        throw;
      return {registration::region};
    }
    return {registration::window, registration::region};
  }

  round_result race(const entrant& one) {
    setup server = one.client;
    server.threads.threads = one.server_threads;
    setup client = one.client;
    client.address = control_.open(server);
    return run_round({client.load, client.threads.threads, client.threads.cpus,
                      std::chrono::duration<double>(options_->warm_up),
                      std::chrono::duration<double>(options_->seconds),
                      [this] { return control_.server_cpu_time(); }},
                     make_requesters(client));
  }

  [[nodiscard]] entrant enter(std::string name, contender kind, const workload& load,
                              bool spins) const {
    entrant one{std::move(name), options_->client};
    one.client.kind = kind;
    one.client.load = load;
    one.client.threads.poll = spins;
    one.client.threads.threads = std::min(one.client.threads.threads, load.connections);
    one.server_threads = one.client.threads.threads;
    return one;
  }

  [[nodiscard]] entrant enter_tirpc(workload load, unsigned connections,
                                    unsigned server_threads) const {
    load.depth = 1;
    load.connections = connections;
    entrant one = enter("libtirpc, one connection", contender::tirpc, load, false);
    one.client.threads.threads = connections;
    one.server_threads = server_threads;
    return one;
  }

  /// Tries libtirpc with up to as many connections as the others have calls in flight, served by a
  /// few threads and by one each. Twice, since a neighbour can spoil a short trial.
  entrant best_tirpc(workload load) {
    const double rate = std::exchange(load.rate, 0);
    std::vector<std::pair<entrant, double>> trials{{enter_tirpc(load, 1, 1), 0}};
    for (unsigned count = std::min(load.depth * load.connections, max_threads); count > 1;
         count /= 4) {
      const unsigned few = std::min(options_->client.threads.threads, count);
      trials.emplace_back(enter_tirpc(load, count, few), 0);
      if (few != count)
        trials.emplace_back(enter_tirpc(load, count, count), 0);
    }
    for (int attempt = 0; attempt < 2; ++attempt)
      for (auto& [one, score] : trials)
        score = std::max(score, race(one).measured.calls_per_second);
    entrant best = std::ranges::max_element(trials, {}, &std::pair<entrant, double>::second)->first;
    best.name = "libtirpc, at its best";
    best.client.load.rate = rate;
    best.detail = fmt::format("connections and client threads {}, server threads {}",
                              best.client.load.connections, best.server_threads);
    return best;
  }

  std::vector<entrant> entrants_for(const workload& load) {
    std::vector<entrant> field;
    for (const bool spins : {true, false}) {
      if (spins ? options_->sleep_only : options_->client.threads.poll)
        continue;
      const char* waiting = spins ? "spinning" : "sleeping";
      for (const registration mode : registrations_) {
        const std::string name = mode == registration::automatic
                                     ? "librpcrdma"
                                     : fmt::format("librpcrdma {}", rpcrdma::to_string(mode));
        field.push_back(enter(name + ", " + waiting, contender::library, load, spins));
        field.back().client.transport.connection.registration = mode;
      }
      if (wants("pipelined"))
        field.push_back(
            enter(fmt::format("pipelined TCP, {}", waiting), contender::pipelined, load, spins));
    }
    if (wants("tirpc"))
      field.push_back(enter_tirpc(load, 1, 1));
    if (wants("tirpc") && load.depth * load.connections > 1)
      field.push_back(best_tirpc(load));
    if (wants("bare") && options_->client.address.scheme == scheme::rdma)
      field.push_back(enter("raw verbs, spinning", contender::bare_verbs, load, true));
    else if (const bool spins = !options_->sleep_only; wants("bare"))
      field.push_back(enter(spins ? "bare socket, spinning" : "bare socket, sleeping",
                            contender::bare_socket, load, spins));
    return field;
  }

  heat hold_heat(const workload& load) {
    const std::vector<entrant> field = entrants_for(load);
    heat held{load};
    for (const entrant& one : field)
      held.standings.push_back({one.name, one.client.kind, one.client.threads.poll, one.detail});
    for (unsigned round = 0; round < options_->rounds; ++round) {
      progress_.round(round + 1, options_->rounds);
      // Every other round runs backwards, so that no one always follows the same contender.
      for (std::size_t turn = 0; turn < field.size(); ++turn) {
        const std::size_t index = round % 2 == 0 ? turn : field.size() - 1 - turn;
        const round_result result = race(field[index]);
        held.standings[index].rounds.push_back(result.measured);
        if (!result.negotiated.empty())
          held.standings[index].detail = result.negotiated;
      }
    }
    return held;
  }

  const compare_options* options_;
  controller control_;
  std::vector<registration> registrations_;
  progress_line progress_;
  comparison results_;
};

/// A server on loopback. It gets the CPUs that the client does not: the second half, unless told.
setup local_server_for(setup& client) {
  std::vector<unsigned> spare = usable_cpus();
  std::vector<unsigned>& taken = client.threads.cpus;
  if (taken.empty())
    taken.assign(spare.begin(), spare.begin() + (std::ssize(spare) / 2));
  std::erase_if(spare, [&taken](unsigned cpu) { return std::ranges::count(taken, cpu) != 0; });
  if (std::min(taken.size(), spare.size()) < client.threads.threads)
    cli::say("threads have to share CPUs here, which slows the spinning contenders most");
  return {
      .address = "iwarp://127.0.0.1:0", .transport = client.transport, .threads = {.cpus = spare}};
}

} // namespace

void compare(compare_options options) {
  url& address = options.client.address;
  const std::vector<workload> loads = workloads_of(options);
  // Fails now, not after a minute, and keeps an older report until then.
  if (!options.report.empty() && !std::ofstream(options.report, std::ios::app))
    throw_errno("cannot write " + options.report);

  std::optional<child_server> local;
  if (address.host.empty())
    address = local.emplace(local_server_for(options.client)).address();
  const comparison results = referee(options).judge(loads);

  fmt::print("{}", options.json ? to_json(results) : to_text(results));
  if (!options.report.empty()) {
    std::ofstream page(options.report);
    if (!(page << to_html(results) << std::flush))
      throw_errno("cannot write " + options.report);
  }
}

} // namespace rpcrdma::bench
