// SPDX-License-Identifier: BSD-3-Clause
#include "common/command_line.hpp"
#include "common/console.hpp"
#include "common/engine_group.hpp"
#include "protocol/mount_client.hpp"
#include "protocol/transfer_size.hpp"
#include "server/mount_service.hpp"
#include "server/service.hpp"

#include <CLI/CLI.hpp>
#include <fmt/core.h>
#include <rpcrdma/nfs.hpp>

#include <sys/resource.h>

#include <csignal>
#include <list>

namespace {

namespace cli = rpcrdma::cli;

struct settings {
  std::string directory;
  std::vector<rpcrdma::url> addresses;
  std::uint16_t mount_port = nfs3::default_mount_port;
  bool stats = false;
  cli::transport_flags transport;
  cli::thread_flags threads;
};

void prepare_process() {
  ::umask(0);                          // Clients apply their own.
  (void)std::signal(SIGXFSZ, SIG_IGN); // A write past `ulimit -f` fails, and the server lives.
  rlimit files{};                      // Each call that waits for the disk holds descriptors.
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

int run_server(const settings& chosen) {
  prepare_process();
  nfs3::export_tree tree(chosen.directory);
  rpcrdma::context context(chosen.transport.context);
  cli::engine_group engines(context, chosen.threads);

  std::size_t budget = SIZE_MAX;
  for (const rpcrdma::url& address : chosen.addresses)
    budget = std::min(budget, nfs3::memory_budget(chosen.transport.context, address));
  nfs3::service nfs(tree, nfs3::transfer_size(budget, chosen.transport.connection.max_payload));

  rpcrdma::server_options options{.transport = chosen.transport.connection};
  options.transport.binding = rpcrdma::nfs_binding();
  options.on_accept = [&](const rpcrdma::endpoint& /*peer*/) { return engines.next(); };
  std::list<rpcrdma::server> servers;
  std::vector<rpcrdma::endpoint> hosts;
  for (const rpcrdma::url& address : chosen.addresses) {
    servers.emplace_back(
        engines.first(), address, [&](rpcrdma::request call) { nfs.handle(std::move(call)); },
        options);
    hosts.push_back(address.resolve().front());
  }
  const nfs3::mount_service mounts(tree, chosen.directory, hosts, chosen.mount_port);

  if (chosen.mount_port == 0)
    for (const rpcrdma::endpoint& address : mounts.addresses())
      fmt::print("mount service on tcp://{}\n", address.to_string());
  for (const rpcrdma::server& server : servers)
    cli::announce(server.address());
  engines.run();
  if (chosen.stats)
    cli::print_counters(context.counters());
  return 0;
}

} // namespace

int main(int argc, char** argv) {
  settings chosen;
  const auto declare = [&](CLI::App& app) -> cli::action {
    app.add_option("--export", chosen.directory, "The directory; clients mount its absolute path")
        ->check(CLI::ExistingDirectory.description(""))
        ->type_name("DIR")
        ->required();
    cli::add_urls(app, "--listen", chosen.addresses,
                  "Where to serve: rdma://HOST[:PORT] or iwarp://HOST[:PORT]; may be repeated")
        ->required();
    app.add_option("--mount-port", chosen.mount_port,
                   "The TCP port of MOUNT, at each listen address; 0 picks one and prints it")
        ->type_name("PORT")
        ->capture_default_str();
    app.add_flag("--stats", chosen.stats, "Print the transport's counters at exit");
    cli::add_thread_flags(app, chosen.threads);
    cli::add_transport_flags(app, chosen.transport);
    return [&] { return run_server(chosen); };
  };
  return cli::run("nfs3_server",
                  "Serves one directory by NFS version 3 over RDMA.\n\n"
                  "It trusts its clients' credentials: whoever can reach it can act as any user,\n"
                  "root included. A server that is not root acts as its own user for everyone.\n",
                  argc, argv, declare);
}
