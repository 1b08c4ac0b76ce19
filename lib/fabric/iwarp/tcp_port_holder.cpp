// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/tcp_port_holder.hpp"

#include "fabric/verbs/local_address.hpp"
#include "fabric/verbs/port_holder.hpp"
#include "posix/system_files.hpp"

#include <rpcrdma/diagnostics.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <netinet/in.h>

#include <cstring>
#include <iterator>
#include <set>
#include <sstream>

namespace rpcrdma::fabric::iwarp {
namespace {

/// As /proc/net/tcp and tcp6 give it: each 32 bits as a number in this machine's byte order.
std::string host_in_proc(const endpoint& address) {
  sockaddr_in6 six{};
  sockaddr_in four{};
  std::vector<std::uint32_t> words(address.size() == sizeof six ? 4 : 1);
  std::memcpy(&six, address.data(), sizeof six);
  std::memcpy(&four, address.data(), sizeof four);
  if (words.size() == 1)
    words[0] = four.sin_addr.s_addr;
  else
    std::memcpy(words.data(), &six.sin6_addr, sizeof six.sin6_addr);
  return fmt::format("{:08X}", fmt::join(words, ""));
}

/// The listening sockets that are in the way, as links in /proc/PID/fd name them.
std::set<std::string> listening_sockets(const endpoint& wanted) {
  constexpr std::size_t local_column = 1;
  constexpr std::size_t state_column = 3;
  constexpr std::size_t inode_column = 9;
  const std::string port_suffix = fmt::format(":{:04X}", wanted.port());
  const std::string same_address = host_in_proc(wanted) + port_suffix;
  const auto clashes = [&](const std::string& local) {
    const bool is_any = local.find_first_not_of('0') == local.find(':');
    return local.ends_with(port_suffix) &&
           (is_any || local == same_address || verbs::is_wildcard(wanted));
  };
  std::set<std::string> found;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"})
    for (const std::string& line : posix::lines_of(table)) {
      std::istringstream row(line);
      const std::vector<std::string> columns(std::istream_iterator<std::string>(row), {});
      if (columns.size() > inode_column && columns[state_column] == "0A" && // TCP_LISTEN
          clashes(columns[local_column]))
        found.insert(fmt::format("socket:[{}]", columns[inode_column]));
    }
  return found;
}

std::string describe_process_with(const std::set<std::string>& sockets) {
  for (const auto& process : posix::visible_entries("/proc")) {
    const std::string pid = process.filename();
    if (pid.find_first_not_of("0123456789") != std::string::npos)
      continue;
    for (const auto& link : posix::visible_entries(process / "fd"))
      if (std::error_code gone; sockets.contains(std::filesystem::read_symlink(link, gone)))
        return verbs::describe_holding_process(pid);
  }
  return {};
}

bool nfsd_listens_on(std::uint16_t port) {
  const auto listeners = posix::lines_of("/proc/fs/nfsd/portlist");
  return std::ranges::find(listeners, fmt::format("tcp {}", port)) != listeners.end();
}

} // namespace

std::string describe_tcp_port_holder(const endpoint& wanted) {
  std::string holder;
  if (const auto sockets = listening_sockets(wanted); !sockets.empty()) {
    holder = describe_process_with(sockets);
    if (holder.empty() && nfsd_listens_on(wanted.port()))
      holder = verbs::held_by_nfsd;
    if (holder.empty()) // An RDMA listener on siw has a TCP socket inside the kernel.
      holder = verbs::describe_port_holder(wanted);
  }
  if (holder.empty())
    holder = fmt::format("find its holder with \"sudo ss -tanp sport = {}\" and stop it, or choose "
                         "another port",
                         wanted.port());
  return holder;
}

} // namespace rpcrdma::fabric::iwarp

std::string rpcrdma::describe_tcp_port_in_use(const endpoint& wanted) {
  return fmt::format("port {} in use: {}", wanted.port(),
                     fabric::iwarp::describe_tcp_port_holder(wanted));
}
