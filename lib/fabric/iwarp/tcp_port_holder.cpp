// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/tcp_port_holder.hpp"

#include "fabric/verbs/port_holder.hpp"

#include <fmt/format.h>

#include <filesystem>
#include <fstream>
#include <iterator>
#include <set>
#include <sstream>
#include <vector>

namespace rpcrdma::fabric::iwarp {
namespace {

/// The sockets that listen on the port, as links in /proc/PID/fd name them.
std::set<std::string> listening_sockets(std::uint16_t port) {
  constexpr std::size_t local_column = 1;
  constexpr std::size_t state_column = 3;
  constexpr std::size_t inode_column = 9;
  const std::string port_suffix = fmt::format(":{:04X}", port);
  std::set<std::string> found;
  for (const char* name : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream table(name);
    for (std::string line; std::getline(table, line);) {
      std::istringstream row(line);
      const std::vector<std::string> columns(std::istream_iterator<std::string>(row), {});
      if (columns.size() > inode_column && columns[local_column].ends_with(port_suffix) &&
          columns[state_column] == "0A") // TCP_LISTEN
        found.insert(fmt::format("socket:[{}]", columns[inode_column]));
    }
  }
  return found;
}

/// What can be seen of a folder, which may be another user's, or vanish meanwhile.
std::vector<std::filesystem::path> visible_entries(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  std::error_code failure;
  for (std::filesystem::directory_iterator at(folder, failure); !failure && at != end(at);
       at.increment(failure))
    entries.push_back(at->path());
  return entries;
}

std::string describe_process_with(const std::set<std::string>& sockets) {
  for (const auto& process : visible_entries("/proc")) {
    const std::string pid = process.filename();
    if (pid.find_first_not_of("0123456789") != std::string::npos)
      continue;
    for (const auto& link : visible_entries(process / "fd")) {
      std::error_code gone;
      if (!sockets.contains(std::filesystem::read_symlink(link, gone)))
        continue;
      std::string name;
      std::getline(std::ifstream(process / "comm"), name);
      return fmt::format("process {} ({:?}) holds it; stop that, or choose another port", pid,
                         name);
    }
  }
  return {};
}

} // namespace

std::string describe_tcp_port_holder(std::uint16_t port) {
  std::string holder;
  if (const auto sockets = listening_sockets(port); !sockets.empty()) {
    holder = describe_process_with(sockets);
    if (holder.empty()) // An RDMA listener on siw has a TCP socket inside the kernel.
      holder = verbs::describe_port_holder(port);
  }
  if (holder.empty())
    holder = fmt::format("a TCP socket holds it; find it with \"ss -tanp sport = {}\" and stop "
                         "it, or choose another port",
                         port);
  return holder;
}

} // namespace rpcrdma::fabric::iwarp
