// SPDX-License-Identifier: BSD-3-Clause
// `rpcrdma-bench nfs`: the same workloads on each of several real NFS servers.

#include "common/console.hpp"
#include "common/nfs/transfer_size.hpp"
#include "load/host.hpp"
#include "nfs/requester.hpp"
#include "program/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma::bench {
namespace {

using target_list = std::vector<std::unique_ptr<nfs_target>>;

void require_usage(bool holds, const std::string& complaint) {
  if (!holds)
    throw exception(errc::bad_option, complaint);
}

template <class T> void add_once(std::vector<T>& all, T item) {
  if (std::ranges::find(all, item) == all.end())
    all.push_back(std::move(item));
}

/// Refuses flags that contradict each other, and applies --read-share.
void settle(nfs_command_options& options) {
  std::vector<operation>& ops = options.operations;
  require_usage(options.mount_ports.size() <= 1 ||
                    options.mount_ports.size() == options.servers.size(),
                "--mount-port takes one port, or one for each URL");
  if (options.read_share) {
    require_usage(std::ranges::any_of(ops, has_payload),
                  "--read-share mixes reads and writes, but --op has neither");
    std::ranges::replace_if(ops, has_payload, operation::mixed);
  }
  const bool writes = std::ranges::any_of(ops, [](operation op) { return workload{op}.writes(); });
  require_usage(writes || !options.client.load.stable,
                "--stable is for writes, and there are none");
  if (options.file.empty())
    return;
  require_usage(!writes, "--file is never written to: leave out --op write and --read-share");
  require_usage(
      !options.client.load.check,
      "--check needs the benchmark's own files, since it cannot know what --file should hold");
}

target_list find_targets(context& owner, const nfs_command_options& options,
                         std::uint32_t version) {
  target_list targets;
  for (const url& address : options.servers) {
    std::optional<std::uint16_t> mount_port;
    if (!options.mount_ports.empty())
      mount_port = options.mount_ports[targets.size() % options.mount_ports.size()];
    targets.push_back(std::make_unique<nfs_target>(
        owner, address, mount_port, options.client.transport.connection, version, options.file));
  }
  return targets;
}

/// With no version given: NFSv3 if that leads to every URL's place, and else 4.1.
target_list find_targets(context& owner, const nfs_command_options& options) {
  if (!options.version.empty())
    return find_targets(owner, options, options.version == "3" ? 3 : 4);
  std::string by_version3;
  bool has_version3 = true;
  try {
    return find_targets(owner, options, 3);
  } catch (const nfs3::transport_error&) {
    throw;
  } catch (const std::runtime_error& failure) {
    by_version3 = failure.what();
    has_version3 = dynamic_cast<const nfs3::version_error*>(&failure) == nullptr;
  }
  try {
    return find_targets(owner, options, 4);
  } catch (const std::runtime_error& failure) {
    if (by_version3 == failure.what()) // The version has nothing to do with it.
      throw;
    if (has_version3 && dynamic_cast<const nfs3::version_error*>(&failure) != nullptr)
      throw std::runtime_error(by_version3);
    throw std::runtime_error(
        fmt::format("by NFSv3: {}; by NFSv4.1: {}", by_version3, failure.what()));
  }
}

class nfs_run {
public:
  explicit nfs_run(const nfs_command_options& options)
      : options_(options), context_(options.client.transport.context),
        targets_(find_targets(context_, options)) {
    for (const auto& target : targets_) {
      const url& address = target->server.address;
      std::string name = address.to_string();
      for (int count = 2; std::ranges::count(servers_, name, &contender_result::name) != 0; ++count)
        name = fmt::format("{} ({})", address.to_string(), count);
      servers_.push_back(
          {.name = name, .spins = options.client.threads.poll, .transport = address.scheme});
      results_.software_rdma = results_.software_rdma || is_software_device(target->device);
      if (!target->note.empty())
        results_.notes.push_back(target->note);
    }
    for (const workload& load : workloads_of(options))
      add_once(loads_, fitted(load));
    for (const workload& load : loads_) {
      results_.workloads.push_back({load, servers_});
      if (has_payload(load.op))
        file_count_ = std::max(file_count_, threads_for(load));
    }
    if (const double calls = options.client.load.rate * options.seconds; calls > 0 && calls < 10)
      results_.notes.emplace_back("At this --rate a round has under 10 calls, so its latencies say "
                                  "little. Raise --seconds.");
    describe_run();
  }

  [[nodiscard]] const std::vector<workload>& loads() const noexcept { return loads_; }
  [[nodiscard]] const comparison& results() const noexcept { return results_; }

  void measure_all() {
    nfs3::catch_interruptions();
    provide_files();
    progress_line progress;
    for (std::size_t number = 0; workload_result & outcome : results_.workloads) {
      progress.begin(++number, results_.workloads.size(), outcome.load);
      interleave(outcome, options_.rounds, progress,
                 [&](std::size_t index) { return measure_round(*targets_[index], outcome.load); });
      for (std::size_t index = 0; index < targets_.size(); ++index)
        note_bounds(outcome, outcome.contenders[index], targets_[index]->server);
    }
  }

  /// Removes the files, and takes the totals. False if some file may be left.
  bool clean_up() {
    bool is_clean = true;
    for (std::size_t index = 0; index < targets_.size(); ++index) {
      is_clean = targets_[index]->remove_files() && is_clean;
      results_.totals.emplace_back(servers_[index].name, targets_[index]->server.totals);
    }
    return is_clean;
  }

private:
  [[nodiscard]] unsigned threads_for(const workload& load) const {
    return std::min(options_.client.threads.threads, load.connections);
  }

  /// The workload with only the flags that apply to it, and with a size that every server takes.
  workload fitted(workload load) {
    load.random = load.random && has_payload(load.op);
    load.stable = load.stable && load.writes();
    load.read_share = load.op == operation::mixed ? options_.read_share.value() : 0;

    const std::size_t asked = load.size;
    std::string cause;
    const auto keep_to = [&](std::uint64_t limit, std::string what) {
      if (limit < load.size) {
        load.size = limit;
        cause = std::move(what);
      }
    };
    for (const auto& target : targets_) {
      const std::string name = target->server.address.to_string();
      if (load.op != operation::write)
        keep_to(target->limits.read, "the longest READ of " + name);
      if (load.writes())
        keep_to(target->limits.write, "the longest WRITE of " + name);
      keep_to(options_.file.empty() ? options_.file_size : target->found.size,
              "the size of the file");
    }
    keep_to(options_.client.transport.connection.max_payload, "--max-payload");
    if (asked != 0 && load.size == 0)
      throw std::runtime_error(options_.file + " is empty, so there is nothing to read");
    if (!cause.empty())
      add_once(results_.notes,
               fmt::format("The size {} is lowered to {}, which is {}.", size_text(double(asked)),
                           size_text(double(load.size)), cause));

    load.validate(options_.client.transport.connection.max_payload);
    const std::size_t on_one_file =
        std::size_t{load.depth} * ((load.connections + threads_for(load) - 1) / threads_for(load));
    require_usage(!load.check || !load.writes() || on_one_file * load.size <= options_.file_size,
                  fmt::format("with --check, each call in flight needs a part of the file to "
                              "itself: {} needs a --file-size of {}",
                              title_of(load), size_text(double(on_one_file * load.size))));
    return load;
  }

  void describe_run() {
    const cli::thread_flags& threads = options_.client.threads;
    for (std::size_t index = 0; index < targets_.size(); ++index)
      results_.settings.emplace_back(
          fmt::format("server {}", index + 1),
          fmt::format("{}, by {}", servers_[index].name, targets_[index]->device));
    results_.settings.emplace_back("nfs", targets_.front()->server.version == 3 ? "3" : "4.1");
    if (!options_.file.empty())
      results_.settings.emplace_back(
          "files",
          fmt::format("{}, of {}", options_.file, size_text(double(targets_.front()->found.size))));
    else if (file_count_ != 0)
      results_.settings.emplace_back(
          "files", fmt::format("one of {} for each thread", size_text(double(options_.file_size))));
    results_.settings.emplace_back("client", describe_host(threads.cpus));
    results_.settings.emplace_back(
        "method", fmt::format("{} interleaved rounds of {} s, each after {} s of warm-up; threads: "
                              "{}, {}; payloads {}checked",
                              options_.rounds, options_.seconds, options_.warm_up, threads.threads,
                              threads.poll ? "spinning" : "sleeping",
                              options_.client.load.check ? "" : "not "));
  }

  void provide_files() {
    for (const auto& target : targets_) {
      const url& address = target->server.address;
      if (!options_.file.empty()) {
        target->share_file(file_count_);
      } else if (file_count_ != 0) {
        cli::say(fmt::format("filling {} in {}",
                             size_text(double(options_.file_size) * file_count_),
                             address.to_string()));
        target->make_files(file_count_, options_.file_size,
                           nfs3::memory_budget(options_.client.transport.context, address));
      }
    }
  }

  round_result measure_round(nfs_target& target, const workload& load) {
    const cli::thread_flags& threads = options_.client.threads;
    const auto waits = [&] {
      return wait_counts{double(context_.count("credit_waits")), double(target.server.slot_waits),
                         double(context_.count("memory_waits"))};
    };
    round_result result;
    target.explaining(title_of(load), [&] {
      result = run_round({.load = load,
                          .threads = threads.threads,
                          .cpus = threads.cpus,
                          .warm_up = std::chrono::duration<double>(options_.warm_up),
                          .length = std::chrono::duration<double>(options_.seconds),
                          .waits = waits,
                          .requester_checks = true},
                         nfs_requesters(context_, target, threads.poll));
    });
    return result;
  }

  static void note_bounds(workload_result& outcome, const contender_result& one,
                          const nfs_server& server) {
    if (one.of(&figures::slot_waits).median > 0)
      outcome.notes.push_back(
          fmt::format("{}: the server's {} session slots bound the depth, not the network.",
                      one.name, server.slots.load()));
    if (one.of(&figures::credit_waits).median > 0)
      outcome.notes.push_back(fmt::format("{}: {} credits bound the depth, not the network. {}",
                                          one.name, server.credits.load(),
                                          server.credits < server.transport.credits
                                              ? "The server, or the locked memory, allows no more."
                                              : "--credits asks for more."));
    if (one.of(&figures::memory_waits).median > 0)
      outcome.notes.push_back(one.name + ": the client's memory budget bounds the depth, not the "
                                         "network. Raise --memory, and on rdma:// also ulimit -l.");
  }

  const nfs_command_options& options_;
  context context_;
  target_list targets_;
  std::vector<contender_result> servers_; ///< One for each target, with no rounds.
  std::vector<workload> loads_;
  unsigned file_count_ = 0;
  comparison results_;
};

} // namespace

int measure_nfs(nfs_command_options options) {
  settle(options);
  const presenter output(options);
  nfs_run measurement(options);
  output.expect(measurement.loads());
  output.expect(measurement.results());
  measurement.measure_all();
  const bool is_clean = measurement.clean_up();
  return std::max(output.show(measurement.results()), is_clean ? 0 : 1);
}

} // namespace rpcrdma::bench
