// SPDX-License-Identifier: BSD-3-Clause
#include "common/command_line.hpp"
#include "common/console.hpp"
#include "common/nfs/transfer_size.hpp"
#include "nfs3/cp/copy.hpp"

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <csignal>

namespace {

namespace cli = rpcrdma::cli;

struct settings {
  std::string source;
  std::string destination;
  std::optional<std::uint16_t> mount_port;
  unsigned depth = 16;
  std::uint32_t connections = 1;
  double timeout = 60;
  bool in_place = false;
  bool stats = false;
  cli::transport_flags transport;
};

bool is_url(std::string_view text) {
  const std::size_t slash = text.find('/');
  return slash != std::string_view::npos && slash != 0 && text.substr(slash - 1).starts_with("://");
}

rpcrdma::url remote_side(const settings& chosen) {
  if (is_url(chosen.source) == is_url(chosen.destination))
    throw CLI::ValidationError("exactly one side must be a URL, such as rdma://host/export/file");
  try {
    rpcrdma::url remote(is_url(chosen.source) ? chosen.source : chosen.destination);
    if (remote.path.empty())
      throw CLI::ValidationError(
          "the URL must be rdma://host/path, iwarp://host/path or tcp://host/path");
    return remote;
  } catch (const rpcrdma::exception& failure) {
    throw CLI::ValidationError(failure.what());
  }
}

int run_copy(const settings& chosen) {
  // These then come as errors, which leave no partial file.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);

  const rpcrdma::url remote = remote_side(chosen);
  const bool is_download = is_url(chosen.source);
  rpcrdma::context context(chosen.transport.context);
  rpcrdma::engine engine(context);
  nfs3::session server(
      engine, remote,
      {.client = {.transport = chosen.transport.connection, .connections = chosen.connections},
       .timeout = std::chrono::milliseconds(std::llround(chosen.timeout * 1000))});
  const nfs3::copy_job job{.context = context,
                           .server = server,
                           .remote = remote,
                           .mount_port = chosen.mount_port,
                           .local = is_download ? chosen.destination : chosen.source,
                           .budget = nfs3::memory_budget(chosen.transport.context, remote),
                           .max_payload = chosen.transport.connection.max_payload,
                           .depth = chosen.depth,
                           .in_place = chosen.in_place};
  std::string summary;
  try {
    summary = is_download ? download(job) : upload(job);
  } catch (const nfs3::status_error& failed) {
    if (failed.status != NFS3ERR_PERM || remote.scheme != rpcrdma::scheme::tcp ||
        cli::may_use_reserved_port())
      throw;
    throw std::runtime_error(fmt::format(
        "{} (for a user who is not root, an export needs the option insecure)", failed.what()));
  }
  fmt::print(nfs3::is_standard_output(chosen.destination) ? stderr : stdout, "{}\n", summary);
  if (chosen.stats)
    cli::print_counters(context.counters());
  return 0;
}

} // namespace

int main(int argc, char** argv) {
  settings chosen;
  const auto declare = [&](CLI::App& app) -> cli::action {
    // CLI11 2.4 refuses a positional that has the name of a flag, and there is --source.
    app.add_option("from", chosen.source, "A local file, or rdma://HOST[:PORT]/EXPORT/FILE")
        ->required();
    app.add_option("to", chosen.destination, "A file or directory on the other side")->required();
    app.add_option("--mount-port", chosen.mount_port,
                   "The server's MOUNT port; by default ask its rpcbind, then try 20048")
        ->transform(cli::whole_number(1, 65535))
        ->type_name("PORT");
    app.add_option("--depth", chosen.depth, "Calls in flight, if memory and credits allow")
        ->transform(cli::whole_number(1, 1024))
        ->capture_default_str();
    app.add_option("--connections", chosen.connections, "Spread them over this many connections")
        ->transform(cli::whole_number(1, 16))
        ->capture_default_str();
    app.add_option("--timeout", chosen.timeout, "How long to wait for one reply")
        ->check(cli::real_number(0.001, 86400))
        ->type_name("SECONDS")
        ->capture_default_str();
    app.add_flag("--in-place", chosen.in_place,
                 "Overwrite a file at once, without first making a whole copy beside it");
    app.add_flag("--stats", chosen.stats, "Print the transport's counters after the copy");
    cli::add_transport_flags(app, chosen.transport);
    return [&] { return run_copy(chosen); };
  };
  return cli::run("nfs3_cp", "Copies a file to or from an NFS version 3 server, over RDMA or TCP.",
                  argc, argv, declare);
}
