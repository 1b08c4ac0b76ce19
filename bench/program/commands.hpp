// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The subcommands, once their command lines are parsed. Each throws its failures.

#include "contenders/contenders.hpp"

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace rpcrdma::bench {

/// Serves until SIGINT or SIGTERM.
void serve(const setup& server, bool print_stats, const std::function<void(const url&)>& on_ready);

/// `serve` in a child process, which ends with this object. Make it before any thread.
class child_server {
public:
  explicit child_server(const setup& server);
  child_server(const child_server&) = delete;
  child_server& operator=(const child_server&) = delete;
  ~child_server();

  [[nodiscard]] const url& address() const noexcept { return address_; }

private:
  url address_;
  pid_t id_ = -1;
};

struct run_options {
  setup client;
  double seconds = 2;
  double warm_up = 0.2;
  bool json = false;
};
void run(run_options options);

/// What `compare` and `nfs` share.
struct sweep_options {
  /// Of its load, the lists below replace the operation, the size, the depth and the connections.
  setup client;
  std::vector<operation> operations{operation::null, operation::read, operation::write};
  std::vector<std::size_t> sizes{4096, 65536, 1048576};
  std::vector<unsigned> depths; ///< If empty: 1 and 8, and for a call with no payload also 64.
  std::vector<unsigned> connections{1};
  unsigned rounds = 5;
  double seconds = 0.06;
  double warm_up = 0.02;
  bool json = false;
  bool csv = false;
  std::string report;
  std::string baseline;
};

/// With no host in the client's address, `compare` starts a server.
struct compare_options : sweep_options {
  std::vector<std::string> contenders{"library", "library-tcp", "tirpc", "pipelined", "bare"};
  bool sleep_only = false;
};
/// This and `measure_nfs` return the exit status.
int compare(compare_options options);

struct nfs_command_options : sweep_options {
  std::vector<url> servers;
  std::vector<std::uint16_t> mount_ports; ///< None, one for all servers, or one for each.
  std::string version;                    ///< "3", "4.1", or empty for what the servers have.
  std::string file;                       ///< An existing file to read, instead of making any.
  std::size_t file_size = std::size_t{64} << 20U;
  std::optional<unsigned> read_share;
};
int measure_nfs(nfs_command_options options);

} // namespace rpcrdma::bench
