// SPDX-License-Identifier: BSD-3-Clause
#include "common/command_line.hpp"
#include "common/console.hpp"
#include "load/host.hpp"
#include "program/commands.hpp"

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <memory>

namespace rpcrdma::bench {
namespace {

const std::map<std::string, operation>& operation_names() {
  static const std::map<std::string, operation> names{
      {"null", operation::null}, {"read", operation::read}, {"write", operation::write}};
  return names;
}

/// What all but `serve` share.
void add_client_flags(CLI::App& app, auto& options, double longest) {
  workload& load = options.client.load;
  app.add_option("--seconds", options.seconds, "How long to measure")
      ->check(cli::real_number(0.001, longest))
      ->capture_default_str();
  app.add_option("--warm-up", options.warm_up, "Seconds of load before that")
      ->check(cli::real_number(0, longest))
      ->capture_default_str();
  app.add_option("--rate", load.rate,
                 "Start this many calls a second; a latency then includes the wait for a free slot")
      ->check(cli::real_number(1, 1e9));
  app.add_flag("--check", load.check, "Compare every byte of every payload");
  app.add_flag("--json", options.json, "Print JSON");
  cli::add_transport_flags(app, options.client.transport);
  cli::add_thread_flags(app, options.client.threads);
}

cli::action declare_serve(CLI::App& app) {
  const auto server = std::make_shared<setup>();
  const auto stats = std::make_shared<bool>();
  app.footer("When `compare` asks, it opens further ports on its address, and starts threads\n"
             "that spin. --allow and --max-connections apply to each of those ports.");
  cli::add_url(app, "--listen", server->address, "rdma://, iwarp://, or tcp:// for ONC RPC on TCP")
      ->required();
  cli::add_admission_flags(app, server->admission);
  app.add_flag("--stats", *stats, "Print the library's counters at exit");
  cli::add_transport_flags(app, server->transport);
  cli::add_thread_flags(app, server->threads);
  return [server, stats] {
    cli::start_background_output();
    server->admission.allowed.require_for(server->address,
                                          "a peer can open ports here, and keep the CPUs busy");
    serve(*server, *stats, cli::announce);
    return 0;
  };
}

cli::action declare_run(CLI::App& app) {
  const auto options = std::make_shared<run_options>();
  workload& load = options->client.load;
  load.size = 4096;
  cli::add_url(app, "URL", options->client.address, "Where `serve`, or a gateway to it, listens")
      ->required();
  app.add_option_function<std::string>(
         "--op", [&load](const std::string& name) { load.op = operation_names().at(name); },
         "The call to make")
      ->check(CLI::IsMember(operation_names()))
      ->default_str("null");
  cli::add_size(app, "--size", load.size, "The payload of a read or write")
      ->check(cli::whole_number(0, max_size).description(""));
  app.add_option("--depth", load.depth, "Calls in flight on each connection")
      ->transform(cli::whole_number(1, max_depth))
      ->capture_default_str();
  app.add_option("--connections", load.connections, "Connections; at least one for each thread")
      ->transform(cli::whole_number(1, max_connections))
      ->capture_default_str();
  app.add_option("--idle", load.idle, "Further connections, which carry no load")
      ->transform(cli::whole_number(0, max_connections - 1));
  add_client_flags(app, *options, 1e6);
  return [options] {
    run(*options);
    return 0;
  };
}

CLI::Option* as_list(CLI::Option* option) {
  return option->delimiter(',')->allow_extra_args(false);
}

/// What `compare` and `nfs` share. Without --op, all of `options.operations` are measured.
void add_sweep_flags(CLI::App& app, sweep_options& options, std::size_t least_size) {
  std::vector<std::string> names;
  names.reserve(options.operations.size());
  for (const operation op : options.operations)
    names.emplace_back(to_string(op));
  const auto set_operations = [&options,
                               known = options.operations](const std::vector<std::string>& chosen) {
    options.operations.clear();
    for (const std::string& name : chosen)
      options.operations.push_back(
          *std::ranges::find(known, name, [](operation op) { return to_string(op); }));
  };
  as_list(app.add_option_function<std::vector<std::string>>("--op", set_operations, "The calls"))
      ->check(CLI::IsMember(names))
      ->default_str(fmt::format("{}", fmt::join(names, ",")));
  as_list(cli::add_sizes(app, "--size", options.sizes, "The payloads of reads and writes"))
      ->check(cli::whole_number(least_size, max_size).description(""))
      ->default_str("4k,64k,1MiB");
  as_list(app.add_option("--depth", options.depths, "Calls in flight on each connection"))
      ->transform(cli::whole_number(1, max_depth))
      ->default_str("1,8 and with no payload 64");
  as_list(app.add_option("--connections", options.connections, "Numbers of connections"))
      ->transform(cli::whole_number(1, max_connections))
      ->default_str("1");
  app.add_option("--rounds", options.rounds, "How often each contender runs each workload")
      ->transform(cli::whole_number(1, 1000))
      ->capture_default_str();
  add_client_flags(app, options, 60);
  app.add_flag("--csv", options.csv, "Print CSV, for a spreadsheet")->excludes("--json");
  app.add_option("--report", options.report, "Write a page with charts")->type_name("FILE.html");
  app.add_option(
         "--baseline", options.baseline,
         "Show the change since this output of --json, and exit with 1 on a loss beyond the spread")
      ->type_name("OLD.json");
}

cli::action declare_compare(CLI::App& app) {
  const auto options = std::make_shared<compare_options>();
  cli::add_url(app, "URL", options->client.address,
               "Where `serve` listens. With none, a server is started on iwarp://127.0.0.1");
  as_list(app.add_option("--only", options->contenders, "Leave the other contenders out"))
      ->check(CLI::IsMember(options->contenders));
  add_sweep_flags(app, *options, 0);
  app.add_flag("--sleep", options->sleep_only, "Only sleep. With neither this nor --poll, do both")
      ->excludes("--poll")
      ->group("Threads");
  return [options] { return compare(*options); };
}

cli::action declare_nfs(CLI::App& app) {
  const auto options = std::make_shared<nfs_command_options>();
  options->operations = {operation::null, operation::getattr, operation::read, operation::write};
  options->seconds = 0.25;
  options->warm_up = 0.05;
  cli::add_urls(app, "URL", options->servers,
                "A directory on each server, such as rdma://HOST/EXPORT and tcp://HOST/EXPORT")
      ->check([](const std::string& text) {
        return text.find('/') != std::string::npos
                   ? ""
                   : '"' + text +
                         "\" is not a URL such as rdma://HOST/EXPORT (--json and --csv take no "
                         "file)";
      })
      ->required();
  app.add_option("--nfs-version", options->version,
                 "By default 3 if every server has it, and else 4.1")
      ->check(CLI::IsMember({"3", "4.1"}));
  as_list(app.add_option(
              "--mount-port", options->mount_ports,
              "The MOUNT port of all servers, or of each; by default ask rpcbind, then try 20048"))
      ->transform(cli::whole_number(1, 65535))
      ->type_name("PORT");
  cli::add_size(app, "--file-size", options->file_size,
                "The size of the file that each thread gets")
      ->check(cli::whole_number(1, std::uint64_t{1} << 50U).description(""))
      ->default_str("64MiB");
  app.add_option("--file", options->file,
                 "Read this existing file, and make none. A relative path starts at each URL's "
                 "directory, and an absolute one at the server's root")
      ->check([](const std::string& text) { return text.empty() ? "the path is empty" : ""; })
      ->type_name("PATH")
      ->excludes("--file-size");
  app.add_flag("--random", options->client.load.random, "Read and write at random offsets");
  app.add_flag("--stable", options->client.load.stable,
               "Have each write on the server's storage before its reply");
  app.add_option("--read-share", options->read_share,
                 "Mix reads and writes in one workload, with this share of reads")
      ->transform(cli::whole_number(0, 100))
      ->type_name("PERCENT");
  add_sweep_flags(app, *options, 1);
  return [options, &app] {
    if (!options->file.empty() && app.count("--op") == 0)
      std::erase(options->operations, operation::write);
    return measure_nfs(*options);
  };
}

} // namespace
} // namespace rpcrdma::bench

int main(int argc, char** argv) {
  namespace bench = rpcrdma::bench;
  return rpcrdma::cli::run(
      "rpcrdma-bench", "Measures RPC-over-RDMA, alone or against TCP", argc, argv,
      [](CLI::App& app) {
        bench::prepare_process();
        return rpcrdma::cli::add_subcommands(
            app, {{"serve", "Answer the calls of `run` and `compare`", bench::declare_serve},
                  {"run", "Measure one workload", bench::declare_run},
                  {"compare", "Measure this library, libtirpc, pipelined TCP and the bare fabric",
                   bench::declare_compare},
                  {"nfs", "Measure real NFS servers, such as one by RDMA and by TCP",
                   bench::declare_nfs}});
      });
}
