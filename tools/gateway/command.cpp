// SPDX-License-Identifier: BSD-3-Clause
#include "gateway/command.hpp"

#include "common/console.hpp"
#include "gateway/settings.hpp"

#include <rpcrdma/nfs.hpp>

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <memory>
#include <string>

namespace rpcrdma {
namespace gateway {
namespace {

void require_usage(bool condition, const std::string& complaint) {
  if (!condition)
    throw exception(errc::bad_option, complaint);
}

void add_seconds(CLI::App& app, const std::string& name, std::chrono::milliseconds& duration,
                 const std::string& help) {
  using seconds = std::chrono::duration<double>;
  const auto store = [&duration](double value) {
    duration = std::chrono::round<std::chrono::milliseconds>(seconds(value));
  };
  app.add_option_function<double>(name, store, help)
      ->check(cli::real_number(0.001, 86'400))
      ->type_name("SECONDS")
      ->default_str(fmt::format("{}", seconds(duration).count()));
}

settings checked_settings(settings config) {
  const bool to_tcp = config.to.scheme == scheme::tcp;
  require_usage(to_tcp != (config.listen.scheme == scheme::tcp),
                "one of --listen and --to is tcp://, and the other is rdma:// or iwarp://");
  require_usage(config.to.port != 0, "--to needs the server's port, which is not 0");
  require_usage(to_tcp || !config.proxy_protocol, "--proxy-protocol needs a tcp:// server");
  require_usage(to_tcp || !config.reserved_port, "--reserved-port needs a tcp:// server");
  require_usage(!to_tcp || !config.insecure, "--insecure needs a tcp:// listener");

  config.admission.allowed.require_for(
      config.listen,
      "the server will see only the gateway's address, and cannot tell clients apart");

  connection_options& transport = config.transport.connection;
  if (to_tcp && !transport.source.empty())
    config.source = cli::host_and_port(std::exchange(transport.source, {})).first.resolve().front();
  transport.binding = nfs_binding({.unbounded_reply = transport.max_payload + 8192});
  config.servers = config.to.resolve();
  return config;
}

} // namespace
} // namespace gateway

cli::action cli::declare_gateway(CLI::App& app) {
  const auto given = std::make_shared<gateway::settings>();
  gateway::settings& config = *given;
  config.transport.connection.connect_timeout = std::chrono::seconds(5);

  cli::add_url(app, "--listen", config.listen, "Where clients connect")->required();
  cli::add_url(app, "--to", config.to, "The server. One of the two URLs is tcp://")->required();
  cli::add_admission_flags(app, config.admission);
  app.add_flag("--insecure", config.insecure,
               "Admit tcp:// clients from any source port, not only from those below 1024");
  app.add_flag("--proxy-protocol", config.proxy_protocol,
               "Tell a tcp:// server each client's address, by PROXY version 2");
  app.add_flag("--reserved-port", config.reserved_port,
               "Connect to a tcp:// server from a port below 1024, for `secure` exports");
  cli::add_metrics(app, config.metrics);
  app.add_flag("--stats", config.stats, "Print the counters at exit");
  gateway::add_seconds(app, "--connect-timeout", config.transport.connection.connect_timeout,
                       "Give up on a server that does not accept the connection");
  gateway::add_seconds(app, "--stall-timeout", config.stall_timeout,
                       "Disconnect a client whose transfer makes no progress");
  gateway::add_seconds(app, "--drain-timeout", config.drain_timeout,
                       "After SIGTERM, stop waiting for the calls in flight");
  cli::add_transport_flags(app, config.transport);
  cli::add_thread_flags(app, config.threads);

  return [given] {
    cli::start_background_output();
    gateway::serve(gateway::checked_settings(*given));
    return 0;
  };
}

} // namespace rpcrdma
