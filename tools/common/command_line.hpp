// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the programs' command lines have in common. It uses the public API alone.

#include <rpcrdma/rpcrdma.hpp>

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

namespace CLI {
class App;
class Option;
} // namespace CLI

namespace rpcrdma::cli {

struct transport_flags {
  context_options context; ///< Its log goes to standard error: warnings, and more with --verbose.
  connection_options connection;
};
/// --registration, --inline, --credits, --memory, --max-payload, --source, --tos, --crc,
/// --no-remote-invalidation and --verbose.
void add_transport_flags(CLI::App& app, transport_flags& flags);

struct thread_flags {
  unsigned threads = 1;
  std::vector<unsigned> cpus; ///< Thread n runs on cpus[n % size].
  bool poll = false;          ///< Spin instead of sleeping.
};
/// --threads, --cpus and --poll.
void add_thread_flags(CLI::App& app, thread_flags& flags);

/// Takes 4096, 4k and 1MiB.
CLI::Option* add_size(CLI::App& app, const std::string& name, std::size_t& size,
                      const std::string& help);
CLI::Option* add_sizes(CLI::App& app, const std::string& name, std::vector<std::size_t>& sizes,
                       const std::string& help);
/// -W and --timeout: above 0, and at most an hour.
CLI::Option* add_timeout(CLI::App& app, double& seconds, const std::string& help);
/// A URL that does not parse is a usage error.
CLI::Option* add_url(CLI::App& app, const std::string& name, url& address, const std::string& help);
CLI::Option* add_urls(CLI::App& app, const std::string& name, std::vector<url>& addresses,
                      const std::string& help);

/// What a program or subcommand does once its command line is parsed. Returns the exit status.
using action = std::function<int()>;

struct subcommand {
  std::string name;
  std::string description;
  std::function<action(CLI::App&)> declare; ///< Gets the subcommand's own `CLI::App`.
};
/// Requires one of these. The action that it returns is that of the one chosen.
action add_subcommands(CLI::App& app, const std::vector<subcommand>& choices);

/// A whole `main`. `declare` adds the options and returns the action. A usage error, and
/// `errc::bad_option`, exit with 2; any other exception is printed and exits with 1.
int run(const std::string& name, const std::string& description, int argc, char** argv,
        const std::function<action(CLI::App&)>& declare);

} // namespace rpcrdma::cli
