// SPDX-License-Identifier: BSD-3-Clause
#include "common/command_line.hpp"
#include "common/console.hpp"
#include "load/host.hpp"
#include "program/commands.hpp"

#include <CLI/CLI.hpp>

#include <map>
#include <memory>

namespace rpcrdma::bench {
namespace {

const std::map<std::string, operation>& operation_names() {
  static const std::map<std::string, operation> names{
      {"null", operation::null}, {"read", operation::read}, {"write", operation::write}};
  return names;
}

/// What `run` and `compare` share.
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

cli::action declare_compare(CLI::App& app) {
  const auto options = std::make_shared<compare_options>();
  const auto as_list = [](CLI::Option* option) {
    return option->delimiter(',')->allow_extra_args(false);
  };
  cli::add_url(app, "URL", options->client.address,
               "Where `serve` listens. With none, a server is started on iwarp://127.0.0.1");
  const auto set_operations = [&chosen = options->operations](const std::vector<std::string>& all) {
    chosen.clear();
    for (const std::string& name : all)
      chosen.push_back(operation_names().at(name));
  };
  as_list(app.add_option_function<std::vector<std::string>>("--op", set_operations, "The calls"))
      ->check(CLI::IsMember(operation_names()))
      ->default_str("null,read,write");
  as_list(cli::add_sizes(app, "--size", options->sizes, "The payloads of reads and writes"))
      ->check(cli::whole_number(0, max_size).description(""))
      ->default_str("4k,64k,1MiB");
  as_list(app.add_option("--depth", options->depths, "Calls in flight on each connection"))
      ->transform(cli::whole_number(1, max_depth))
      ->default_str("1,8 and for null 64");
  as_list(app.add_option("--connections", options->connections, "Numbers of connections"))
      ->transform(cli::whole_number(1, max_connections))
      ->default_str("1");
  as_list(app.add_option("--only", options->contenders, "Leave the other contenders out"))
      ->check(CLI::IsMember(options->contenders));
  app.add_option("--rounds", options->rounds, "How often each contender runs each workload")
      ->transform(cli::whole_number(1, 1000))
      ->capture_default_str();
  app.add_option("--report", options->report, "Write a page with charts")->type_name("FILE.html");
  add_client_flags(app, *options, 60);
  app.add_flag("--sleep", options->sleep_only, "Only sleep. With neither this nor --poll, do both")
      ->excludes("--poll")
      ->group("Threads");
  return [options] {
    compare(*options);
    return 0;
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
                   bench::declare_compare}});
      });
}
