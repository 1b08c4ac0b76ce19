// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the programs' command lines have in common. It uses the public API alone.

#include "common/network.hpp"

#include <rpcrdma/rpcrdma.hpp>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace CLI {
class App;
class Option;
class Validator;
} // namespace CLI

namespace rpcrdma::cli {

struct transport_flags {
  context_options context; ///< Its log goes to standard error: warnings, and more with --verbose.
  connection_options connection;
};
/// --registration, --inline, --credits, --memory, --max-payload, --source, --tos, --crc,
/// --peer-timeout, --no-remote-invalidation and --verbose.
void add_transport_flags(CLI::App& app, transport_flags& flags);

struct thread_flags {
  unsigned threads = 1;
  std::vector<unsigned> cpus; ///< Thread n runs on cpus[n % size].
  bool poll = false;          ///< Spin instead of sleeping.
};
/// --threads, --cpus and --poll.
void add_thread_flags(CLI::App& app, thread_flags& flags);

struct admission_flags {
  allow_list allowed;
  std::size_t max_connections = 4096;

  /// Whether a server that has `open` connections takes this peer too. It logs a refusal.
  [[nodiscard]] bool admits(const endpoint& peer, std::size_t open) const;
};
/// --allow and --max-connections.
void add_admission_flags(CLI::App& app, admission_flags& flags);
void add_max_connections(CLI::App& app, std::size_t& most);

/// For `Option::transform`: a whole number in this range, in decimal or, after 0x, in hexadecimal.
/// CLI11 alone would wrap a negative number around, and read 010 as octal.
CLI::Validator whole_number(std::uint64_t least, std::uint64_t most);
/// For `Option::check`: a number in this range. `CLI::Range` would let "nan" through.
CLI::Validator real_number(double least, double most);

/// Takes 4096, 4k and 1MiB.
CLI::Option* add_size(CLI::App& app, const std::string& name, std::size_t& size,
                      const std::string& help);
CLI::Option* add_sizes(CLI::App& app, const std::string& name, std::vector<std::size_t>& sizes,
                       const std::string& help);
/// -W and --timeout: from a millisecond to an hour.
CLI::Option* add_timeout(CLI::App& app, double& seconds, const std::string& help);
/// A URL that does not parse is a usage error.
CLI::Option* add_url(CLI::App& app, const std::string& name, url& address, const std::string& help);
CLI::Option* add_urls(CLI::App& app, const std::string& name, std::vector<url>& addresses,
                      const std::string& help);
/// --metrics: HOST:PORT, or a port on the loopback address.
void add_metrics(CLI::App& app, std::optional<url>& address);
/// Reads "host" or "host:port" as a `tcp://` URL, and says whether a port was written.
std::pair<url, bool> host_and_port(const std::string& text);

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
