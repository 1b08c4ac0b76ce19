// SPDX-License-Identifier: BSD-3-Clause
#include "common/console.hpp"
#include "load/host.hpp"
#include "program/commands.hpp"
#include "program/control.hpp"
#include "program/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <optional>

namespace rpcrdma::bench {
namespace {

/// A contender with all of its settings.
struct configured_contender {
  std::string name;
  setup client;
  unsigned server_threads = 1;
  std::string detail{};
};

class comparison_run {
public:
  explicit comparison_run(const compare_options& options)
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

  comparison measure_all(const std::vector<workload>& loads) && {
    for (const workload& load : loads) {
      progress_.begin(results_.workloads.size() + 1, loads.size(), load);
      results_.workloads.push_back(measure(load));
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

  round_result measure_round(const configured_contender& one) {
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

  [[nodiscard]] configured_contender configure(std::string name, contender kind,
                                               const workload& load, bool spins) const {
    configured_contender one{std::move(name), options_->client};
    one.client.kind = kind;
    one.client.load = load;
    one.client.threads.poll = spins;
    one.client.threads.threads = std::min(one.client.threads.threads, load.connections);
    one.server_threads = one.client.threads.threads;
    return one;
  }

  [[nodiscard]] configured_contender enter_tirpc(workload load, unsigned connections,
                                                 unsigned server_threads) const {
    load.depth = 1;
    load.connections = connections;
    configured_contender one = configure("libtirpc, one connection", contender::tirpc, load, false);
    one.client.threads.threads = connections;
    one.server_threads = server_threads;
    return one;
  }

  /// Tries libtirpc with up to as many connections as the others have calls in flight, served by a
  /// few threads and by one each. Twice, since a neighbour can spoil a short trial.
  configured_contender best_tirpc(workload load) {
    const double rate = std::exchange(load.rate, 0);
    std::vector<std::pair<configured_contender, double>> trials{{enter_tirpc(load, 1, 1), 0}};
    for (unsigned count = std::min(load.depth * load.connections, max_threads); count > 1;
         count /= 4) {
      const unsigned few = std::min(options_->client.threads.threads, count);
      trials.emplace_back(enter_tirpc(load, count, few), 0);
      if (few != count)
        trials.emplace_back(enter_tirpc(load, count, count), 0);
    }
    for (int attempt = 0; attempt < 2; ++attempt)
      for (auto& [one, score] : trials)
        score = std::max(score, measure_round(one).measured.calls_per_second);
    configured_contender best =
        std::ranges::max_element(trials, {}, &std::pair<configured_contender, double>::second)
            ->first;
    best.name = "libtirpc, at its best";
    best.client.load.rate = rate;
    best.detail = fmt::format("connections and client threads {}, server threads {}",
                              best.client.load.connections, best.server_threads);
    return best;
  }

  std::vector<configured_contender> contenders_for(const workload& load) {
    std::vector<configured_contender> chosen;
    for (const bool spins : {true, false}) {
      if (spins ? options_->sleep_only : options_->client.threads.poll)
        continue;
      const char* waiting = spins ? "spinning" : "sleeping";
      for (const registration mode : registrations_) {
        const std::string name = mode == registration::automatic
                                     ? "librpcrdma"
                                     : fmt::format("librpcrdma {}", rpcrdma::to_string(mode));
        chosen.push_back(configure(name + ", " + waiting, contender::library, load, spins));
        chosen.back().client.transport.connection.registration = mode;
      }
      if (wants("library-tcp") && options_->client.address.scheme != scheme::tcp)
        chosen.push_back(configure(fmt::format("librpcrdma on TCP, {}", waiting),
                                   contender::library_tcp, load, spins));
      if (wants("pipelined"))
        chosen.push_back(configure(fmt::format("pipelined TCP, {}", waiting), contender::pipelined,
                                   load, spins));
    }
    if (wants("tirpc"))
      chosen.push_back(enter_tirpc(load, 1, 1));
    if (wants("tirpc") && load.depth * load.connections > 1)
      chosen.push_back(best_tirpc(load));
    if (wants("bare") && options_->client.address.scheme == scheme::rdma)
      chosen.push_back(configure("raw verbs, spinning", contender::bare_verbs, load, true));
    else if (const bool spins = !options_->sleep_only; wants("bare"))
      chosen.push_back(configure(spins ? "bare socket, spinning" : "bare socket, sleeping",
                                 contender::bare_socket, load, spins));
    return chosen;
  }

  workload_result measure(const workload& load) {
    const std::vector<configured_contender> chosen = contenders_for(load);
    workload_result outcome{load};
    for (const configured_contender& one : chosen)
      outcome.contenders.push_back(
          {one.name, one.client.kind, one.client.threads.poll, one.detail});
    interleave(outcome, options_->rounds, progress_,
               [&](std::size_t index) { return measure_round(chosen[index]); });
    return outcome;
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

int compare(compare_options options) {
  url& address = options.client.address;
  const std::vector<workload> loads = workloads_of(options);
  for (const workload& load : loads)
    load.validate(options.client.transport.connection.max_payload);
  const presenter output(options);
  output.expect(loads);

  std::optional<child_server> local;
  if (address.host.empty())
    address = local.emplace(local_server_for(options.client)).address();
  comparison results = comparison_run(options).measure_all(loads);
  return output.show(std::move(results));
}

} // namespace rpcrdma::bench
