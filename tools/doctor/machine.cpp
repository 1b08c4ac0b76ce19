// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/machine.hpp"

#include "doctor/device_probes.hpp"
#include "doctor/report.hpp"
#include "posix/system_files.hpp"

#include <rpcrdma/address.hpp>
#include <rpcrdma/diagnostics.hpp>

#include <fmt/format.h>
#include <ifaddrs.h>

#include <memory>
#include <sstream>

namespace rpcrdma::doctor {
namespace {

std::map<std::string, std::vector<std::string>> interface_addresses() {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  std::map<std::string, std::vector<std::string>> found;
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next) {
    const sockaddr* address = each->ifa_addr;
    if (address == nullptr || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
      continue;
    const std::string host = endpoint(*address).host();
    const std::string label = each->ifa_name; // An alias is "eth0:1".
    if (!host.starts_with("fe80:") && !host.starts_with("127.") && host != "::1")
      found[label.substr(0, label.find(':'))].push_back(host);
  }
  return found;
}

std::string default_interface(const machine& host) {
  for (const std::string& line : posix::lines_of(host.root / "proc/net/route")) {
    std::string interface;
    std::string destination;
    std::istringstream(line) >> interface >> destination;
    if (destination == "00000000")
      return interface;
  }
  return host.addresses.empty() ? "INTERFACE" : host.addresses.begin()->first;
}

} // namespace

bool machine::has_devices() const {
  return !posix::visible_entries(root / "sys/class/infiniband").empty();
}

bool machine::has_verbs() const { return posix::is_visible(root / "sys/class/infiniband_verbs"); }

bool machine::has_rdma_cm() const { return posix::is_visible(root / "sys/class/misc/rdma_cm"); }

std::string machine::release() const {
  return posix::first_line(root / "proc/sys/kernel/osrelease");
}

std::string machine::interface_of(const std::string& address) const {
  for (const auto& [interface, hosts] : addresses)
    if (std::ranges::find(hosts, address) != hosts.end())
      return interface;
  return {};
}

std::string machine::reinstall(const std::string& deb, const std::string& rpm) const {
  if (posix::is_visible(root / "etc/redhat-release"))
    return fmt::format("sudo dnf reinstall {0} || sudo dnf install {0}", shell_word(rpm));
  return "sudo apt-get install --reinstall " + shell_word(deb);
}

std::string machine::add_rxe(std::string interface) const {
  if (interface.empty())
    interface = default_interface(*this);
  unsigned number = 0;
  while (posix::is_visible(root / fmt::format("sys/class/infiniband/rxe{}", number)))
    ++number;
  return fmt::format(
      "sudo modprobe -a rdma_rxe rdma_ucm && sudo rdma link add rxe{} type rxe netdev {}", number,
      shell_word(interface));
}

machine this_machine(std::chrono::milliseconds limit) {
  return {.addresses = interface_addresses(),
          .memlock_limit = posix::memlock_limit(),
          .may_pass_memlock_limit = posix::may_pass_memlock_limit(),
          .provided_devices = verbs_devices,
          .query_device = query_device,
          .try_mode = [limit](const std::string& address, registration mode) {
            return echo_through(url(address.find(':') == std::string::npos
                                        ? fmt::format("{}:0", address)
                                        : fmt::format("[{}]:0", address)),
                                mode, limit);
          }};
}

} // namespace rpcrdma::doctor
