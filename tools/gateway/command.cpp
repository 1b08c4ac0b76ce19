// SPDX-License-Identifier: BSD-3-Clause
#include "gateway/command.hpp"

#include "gateway/settings.hpp"

#include <rpcrdma/nfs.hpp>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <algorithm>
#include <memory>
#include <string>

namespace rpcrdma {
namespace gateway {
namespace {

/// The settings, and the options that are still text.
struct arguments {
  settings config;
  std::vector<std::string> allow;
  std::string metrics;
};

void require_usage(bool condition, const std::string& complaint) {
  if (!condition)
    throw exception(errc::bad_option, complaint);
}

void add_seconds(CLI::App& app, const std::string& name, std::chrono::milliseconds& duration,
                 const std::string& help) {
  using seconds = std::chrono::duration<double>;
  const auto store = [&duration, name](double value) {
    if (!(value >= 0.001 && value <= 86'400))
      throw CLI::ValidationError(name, "takes 0.001 to 86400 seconds");
    duration = std::chrono::round<std::chrono::milliseconds>(seconds(value));
  };
  app.add_option_function<double>(name, store, help)
      ->type_name("SECONDS")
      ->default_str(fmt::format("{}", seconds(duration).count()));
}

/// Reads "host" or "host:port". With no port written, there is none.
std::pair<url, bool> host_and_port(const std::string& text) {
  const bool bare_ipv6 = !text.starts_with('[') && std::ranges::count(text, ':') > 1;
  const std::size_t colon = text.rfind(':');
  const bool has_port = !bare_ipv6 && colon != std::string::npos && !text.ends_with(']');
  const std::string authority = bare_ipv6 ? "[" + text + "]" : text;
  return {url("tcp://" + authority + (has_port ? "" : ":0")), has_port};
}

url metrics_address(std::string text) {
  const std::string complaint = fmt::format("--metrics {}: expected HOST:PORT or PORT", text);
  if (text.starts_with("http://"))
    text = text.substr(7, text.find('/', 7) - 7);
  if (text.find_first_not_of("0123456789") == std::string::npos)
    text.insert(0, 1, ':');
  if (text.starts_with(':'))
    text.insert(0, "127.0.0.1");
  try {
    const auto [address, has_port] = host_and_port(text);
    require_usage(has_port, complaint);
    return address;
  } catch (const exception&) {
    throw exception(errc::bad_option, complaint);
  }
}

settings settle(const arguments& given) {
  settings config = given.config;
  const bool to_tcp = config.to.scheme == scheme::tcp;
  require_usage(to_tcp != (config.listen.scheme == scheme::tcp),
                "one of --listen and --to is tcp://, and the other is rdma:// or iwarp://");
  require_usage(config.to.port != 0, "--to needs the server's port, which is not 0");
  require_usage(to_tcp || !config.proxy_protocol, "--proxy-protocol needs a tcp:// server");
  require_usage(to_tcp || !config.reserved_port, "--reserved-port needs a tcp:// server");

  for (const std::string& range : given.allow)
    config.allowed.emplace_back(range);
  require_usage(!config.allowed.empty() || is_loopback(config.listen.resolve().front()),
                fmt::format("{} is not loopback, so --allow must say who may connect: the server "
                            "will see only the gateway's address, and cannot tell clients apart",
                            config.listen.to_string()));
  if (!given.metrics.empty())
    config.metrics = metrics_address(given.metrics);

  connection_options& transport = config.transport.connection;
  if (to_tcp && !transport.source.empty())
    config.source = host_and_port(std::exchange(transport.source, {})).first.resolve().front();
  transport.binding = nfs_binding({.unbounded_reply = transport.max_payload + 8192});
  config.servers = config.to.resolve();
  return config;
}

} // namespace
} // namespace gateway

cli::action cli::declare_gateway(CLI::App& app) {
  const auto given = std::make_shared<gateway::arguments>();
  gateway::settings& config = given->config;
  config.transport.connection.connect_timeout = std::chrono::seconds(5);

  cli::add_url(app, "--listen", config.listen, "Where clients connect")->required();
  cli::add_url(app, "--to", config.to, "The server. One of the two URLs is tcp://")->required();
  app.add_option("--allow", given->allow, "Who may connect. Required, except on loopback")
      ->type_name("CIDR")
      ->delimiter(',');
  app.add_flag("--proxy-protocol", config.proxy_protocol,
               "Tell a tcp:// server each client's address, by PROXY version 2");
  app.add_flag("--reserved-port", config.reserved_port,
               "Connect to a tcp:// server from a port below 1024, for `secure` exports");
  app.add_option("--metrics", given->metrics, "Serve the counters over HTTP, for Prometheus")
      ->type_name("ADDRESS");
  app.add_flag("--stats", config.stats, "Print the counters at exit");
  app.add_option("--max-connections", config.max_connections, "Turn further clients away")
      ->check(CLI::Range(1, 1 << 20))
      ->capture_default_str();
  gateway::add_seconds(app, "--connect-timeout", config.transport.connection.connect_timeout,
                       "Give up on a server that does not accept the connection");
  gateway::add_seconds(app, "--stall-timeout", config.stall_timeout,
                       "Disconnect a client whose transfer makes no progress");
  gateway::add_seconds(app, "--drain-timeout", config.drain_timeout,
                       "After SIGTERM, stop waiting for the calls in flight");
  cli::add_transport_flags(app, config.transport);
  cli::add_thread_flags(app, config.threads);

  return [given] {
    gateway::serve(gateway::settle(*given));
    return 0;
  };
}

} // namespace rpcrdma
