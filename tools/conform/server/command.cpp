// SPDX-License-Identifier: BSD-3-Clause
#include "conform/server/command.hpp"

#include "common/nfs/mount_client.hpp"
#include "conform/server/suite.hpp"

#include <CLI/CLI.hpp>

namespace rpcrdma::conform::server_mode {
namespace {

struct command_flags {
  settings chosen;
  std::optional<std::uint16_t> mount_port;
  report_flags reporting;
  harness_flags connections;
};

int run_command(command_flags& flags) {
  settings& chosen = flags.chosen;
  report results(flags.reporting, "server", chosen.server.to_string(), case_list());
  if (flags.reporting.list)
    return results.list();
  if (chosen.server.host.empty())
    throw CLI::RequiredError("url");
  if (chosen.export_path.empty() && !chosen.server.path.empty() && chosen.server.path != "/")
    chosen.export_path = chosen.server.path;
  chosen.mount = [&] {
    return to_bytes(::nfs3::mount_export(chosen.server, chosen.export_path, flags.mount_port));
  };

  catch_interrupts();
  harness tester(flags.connections);
  run_cases(tester, chosen, results);
  const int status = results.finish();
  tester.finish_recording();
  return status;
}

} // namespace

cli::action declare(CLI::App& app) {
  const auto flags = std::make_shared<command_flags>();
  settings& chosen = flags->chosen;
  app.footer("The cases send what ordinary clients never do, and can crash a faulty server. Use a "
             "test machine.");
  cli::add_url(app, "url", chosen.server, "rdma://host[:port] or iwarp://host[:port]");
  CLI::Option* exported =
      app.add_option("--export", chosen.export_path,
                     "A writable NFSv3 export, in which a scratch directory is made and removed. "
                     "Without it, only NULL calls are made")
          ->type_name("PATH");
  app.add_option("--mount-port", flags->mount_port,
                 "The TCP port of MOUNT; by default, what rpcbind says, or else 20048")
      ->type_name("PORT")
      ->transform(cli::whole_number(1, 65535));
  app.add_option("--program", chosen.program, "The RPC program for NULL calls; the default is NFS")
      ->transform(cli::whole_number(0, UINT32_MAX))
      ->excludes(exported)
      ->capture_default_str();
  app.add_option("--program-version", chosen.version,
                 "Its version; if the server lacks it, the highest that it names")
      ->transform(cli::whole_number(0, UINT32_MAX))
      ->capture_default_str();
  add_report_flags(app, flags->reporting);
  add_harness_flags(app, flags->connections);
  return [flags] { return run_command(*flags); };
}

} // namespace rpcrdma::conform::server_mode
