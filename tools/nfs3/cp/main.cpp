// SPDX-License-Identifier: BSD-3-Clause
#include "common/command_line.hpp"
#include "common/console.hpp"
#include "cp/copy.hpp"
#include "protocol/transfer_size.hpp"

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include <csignal>

namespace {

namespace cli = rpcrdma::cli;

struct settings {
  std::string source;
  std::string destination;
  std::optional<std::uint16_t> mount_port;
  unsigned depth = 16;
  double timeout = 60;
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
    if (remote.scheme == rpcrdma::scheme::tcp || remote.path.empty())
      throw CLI::ValidationError("the URL must be rdma://host/path or iwarp://host/path");
    return remote;
  } catch (const rpcrdma::exception& failure) {
    throw CLI::ValidationError(failure.what());
  }
}

/// Standard output may be where the file goes.
std::FILE* summary_stream(const std::string& destination) {
  struct stat file{};
  struct stat output{};
  const bool same = ::stat(destination.c_str(), &file) == 0 &&
                    ::fstat(STDOUT_FILENO, &output) == 0 && file.st_dev == output.st_dev &&
                    file.st_ino == output.st_ino;
  return same && !S_ISCHR(file.st_mode) ? stderr : stdout;
}

int run_copy(const settings& chosen) {
  // These then come as errors, which leave no partial file.
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);

  const rpcrdma::url remote = remote_side(chosen);
  const bool is_download = is_url(chosen.source);
  std::FILE* report = summary_stream(chosen.destination);
  rpcrdma::context context(chosen.transport.context);
  nfs3::session server(context, remote, chosen.transport.connection,
                       std::chrono::milliseconds(std::llround(chosen.timeout * 1000)));
  const nfs3::copy_job job{.context = context,
                           .server = server,
                           .remote = remote,
                           .mount_port = chosen.mount_port,
                           .local = is_download ? chosen.destination : chosen.source,
                           .budget = nfs3::memory_budget(chosen.transport.context, remote),
                           .max_payload = chosen.transport.connection.max_payload,
                           .depth = chosen.depth};
  fmt::print(report, "{}\n", is_download ? download(job) : upload(job));
  if (chosen.stats)
    cli::print_counters(context.counters());
  return 0;
}

} // namespace

int main(int argc, char** argv) {
  settings chosen;
  const auto declare = [&](CLI::App& app) -> cli::action {
    app.add_option("source", chosen.source, "A local file, or rdma://HOST[:PORT]/EXPORT/FILE")
        ->required();
    app.add_option("destination", chosen.destination, "A file or directory on the other side")
        ->required();
    app.add_option("--mount-port", chosen.mount_port,
                   "The server's MOUNT port; by default ask its rpcbind, then try 20048")
        ->check(CLI::Range(1, 65535).description(""))
        ->type_name("PORT");
    app.add_option("--depth", chosen.depth, "Calls in flight, if memory and credits allow")
        ->check(CLI::Range(1, 1024))
        ->capture_default_str();
    app.add_option("--timeout", chosen.timeout, "How long to wait for one reply")
        ->check(CLI::Range(0.001, 86400.0).description(""))
        ->type_name("SECONDS")
        ->capture_default_str();
    app.add_flag("--stats", chosen.stats, "Print the transport's counters after the copy");
    cli::add_transport_flags(app, chosen.transport);
    return [&] { return run_copy(chosen); };
  };
  return cli::run("nfs3_cp", "Copies a file to or from an NFS version 3 server, over RDMA.", argc,
                  argv, declare);
}
