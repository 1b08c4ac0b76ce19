// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/ports.hpp"

#include "posix/system_files.hpp"

#include <rpcrdma/address.hpp>

#include <arpa/inet.h>

#include <array>
#include <cstdlib>

namespace rpcrdma::doctor {
namespace {

/// The kernel fills a table from its start, and one may have 1024 entries.
constexpr unsigned longest_gap_in_gids = 32;

/// "ACTIVE", from "4: ACTIVE".
std::string name_in(const std::filesystem::path& file) {
  const std::string line = posix::first_line(file);
  return line.substr(line.find(' ') + 1);
}

std::string without_colons(std::string text) {
  std::erase(text, ':');
  return text;
}

wire_kind kind_of(const std::filesystem::path& device, const std::filesystem::path& port) {
  const std::string node_type = name_in(device / "node_type");
  if (node_type == "RNIC")
    return wire_kind::iwarp;
  if (node_type != "CA")
    return wire_kind::other;
  return posix::first_line(port / "link_layer") == "Ethernet" ? wire_kind::roce
                                                              : wire_kind::infiniband;
}

void read_gids(const std::filesystem::path& folder, rdma_port& port) {
  for (unsigned index = 0, gap = 0; gap < longest_gap_in_gids; ++index, ++gap) {
    const std::string name = std::to_string(index);
    sockaddr_in6 gid{};
    gid.sin6_family = AF_INET6;
    if (::inet_pton(AF_INET6, posix::first_line(folder / "gids" / name).c_str(), &gid.sin6_addr) !=
        1)
      continue;
    const std::string host = endpoint(*reinterpret_cast<const sockaddr*>(&gid)).host();
    if (host == "::" || host == "fe80::") // Both mean an empty entry.
      continue;
    gap = 0;
    port.gids.insert(host);
    if (auto interface = posix::first_line(folder / "gid_attrs/ndevs" / name); !interface.empty())
      port.interfaces.insert(std::move(interface));
  }
}

/// An iWARP port's GID starts with its MAC address, and an IPoIB address ends with its port's GUID.
void match_link_addresses(const machine& host, const std::filesystem::path& folder,
                          rdma_port& port) {
  constexpr std::size_t mac_digits = 12;
  constexpr std::size_t guid_digits = 16;
  const std::string gid = without_colons(posix::first_line(folder / "gids/0"));
  if (gid.size() != 2 * guid_digits)
    return;
  for (const auto& interface : posix::visible_entries(host.root / "sys/class/net")) {
    const std::string link = without_colons(posix::first_line(interface / "address"));
    if (port.kind == wire_kind::iwarp ? link == gid.substr(0, mac_digits)
                                      : link.ends_with(gid.substr(guid_digits)))
      port.interfaces.insert(interface.filename());
  }
}

} // namespace

const char* name_of(wire_kind kind) {
  constexpr std::array names{"InfiniBand", "RoCE", "iWARP", "other"};
  return names.at(static_cast<std::size_t>(kind));
}

std::vector<rdma_port> read_ports(const machine& host) {
  std::vector<rdma_port> ports;
  for (const auto& device : posix::visible_entries(host.root / "sys/class/infiniband"))
    for (const auto& folder : posix::visible_entries(device / "ports")) {
      rdma_port port{
          .device = device.filename(),
          .number = static_cast<unsigned>(std::strtoul(folder.filename().c_str(), nullptr, 10)),
          .kind = kind_of(device, folder),
          .state = name_in(folder / "state")};
      read_gids(folder, port);
      if (port.kind != wire_kind::roce)
        match_link_addresses(host, folder, port);
      // A RoCE port whose interface is down has no GIDs to name it.
      if (port.interfaces.empty())
        if (auto parent = posix::first_line(device / "parent"); !parent.empty())
          port.interfaces.insert(std::move(parent));
      if (port.interfaces.empty() && port.kind == wire_kind::roce)
        for (const auto& interface : posix::visible_entries(device / "device/net"))
          port.interfaces.insert(interface.filename());
      ports.push_back(std::move(port));
    }
  return ports;
}

} // namespace rpcrdma::doctor
