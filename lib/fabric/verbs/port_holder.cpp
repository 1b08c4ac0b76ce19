// SPDX-License-Identifier: BSD-3-Clause
// Asks the kernel what "rdma resource show cm_id" asks it, over RDMA netlink.

#include "fabric/verbs/port_holder.hpp"

#include "fabric/verbs/installation.hpp"
#include "fabric/verbs/local_address.hpp"
#include "fabric/verbs/netlink.hpp"
#include "posix/descriptor.hpp"
#include "posix/system_files.hpp"

#include <fmt/format.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_netlink.h>

#include <algorithm>
#include <cstring>
#include <vector>

namespace rpcrdma::fabric::verbs {
namespace {

/// Shows `visit` the attributes of each message in a dump. Device 0 is ignored where none is
/// needed.
void dump_resources(unsigned command, std::uint32_t device, auto&& visit) {
  struct {
    nlmsghdr header;
    nlattr name;
    std::uint32_t value;
  } request{{}, {sizeof(nlattr) + sizeof device, RDMA_NLDEV_ATTR_DEV_INDEX}, device};
  request.header.nlmsg_len = sizeof request;
  request.header.nlmsg_type = static_cast<std::uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command));
  request.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
  const posix::descriptor kernel(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_RDMA));
  if (::send(kernel.get(), &request, sizeof request, 0) < 0)
    return;
  // The kernel has queued each part by the time that the call before returns.
  std::vector<char> part(std::size_t{32} << 10U);
  for (ssize_t size = 0; (size = ::recv(kernel.get(), part.data(), part.size(), MSG_DONTWAIT)) > 0;)
    if (!for_each_message({part.data(), static_cast<std::size_t>(size)},
                          [&](unsigned, netlink_bytes body) { visit(parse_attributes(body)); }))
      return;
}

/// To rdma_cm's port table, a loopback address is a wildcard too.
bool claims_every_address(const endpoint& address) {
  return is_wildcard(address) || address.host() == "::1" || address.host().starts_with("127.");
}

bool is_in_the_way(const netlink_attributes& id, const endpoint& wanted) {
  // Values of the kernel's enum rdma_cm_state.
  constexpr std::uint8_t address_bound = 7;
  constexpr std::uint8_t listening = 8;
  const auto state = netlink_value<std::uint8_t>(attribute(id, RDMA_NLDEV_ATTR_RES_STATE));
  if ((state != listening && state != address_bound) ||
      netlink_value<std::uint32_t>(attribute(id, RDMA_NLDEV_ATTR_RES_PS)) != RDMA_PS_TCP)
    return false;
  const auto source = netlink_value<sockaddr_storage>(attribute(id, RDMA_NLDEV_ATTR_RES_SRC_ADDR));
  if (source.ss_family != AF_INET && source.ss_family != AF_INET6)
    return false;
  const endpoint held(*reinterpret_cast<const sockaddr*>(&source));
  return held.port() == wanted.port() &&
         (claims_every_address(held) || claims_every_address(wanted) || is_same_host(held, wanted));
}

std::string describe_owner(const netlink_attributes& id) {
  if (const auto pid = netlink_value<std::uint32_t>(attribute(id, RDMA_NLDEV_ATTR_RES_PID)))
    return describe_holding_process(std::to_string(pid));
  const auto bytes = attribute(id, RDMA_NLDEV_ATTR_RES_KERN_NAME);
  const std::string module(bytes.begin(), std::ranges::find(bytes, '\0'));
  if (module == "rpcrdma")
    return std::string(held_by_nfsd);
  return fmt::format("the kernel module {} holds it; stop its service, or choose another port",
                     module);
}

} // namespace

std::string describe_holding_process(std::string_view pid) {
  // A process chooses its own name, so it must not be able to put control codes into a log.
  std::string name = posix::first_line(fmt::format("/proc/{}/comm", pid));
  std::ranges::replace_if(
      name, [](unsigned char each) { return each < ' ' || each > '~' || each == '"'; }, '?');
  return fmt::format("process {} (\"{}\") holds it; stop that, or choose another port", pid, name);
}

std::string describe_port_holder(const endpoint& wanted) {
  if (!has_devices()) // Asking would make the kernel load ib_core.
    return {};
  std::string holder;
  const auto look_at_ids = [&](const netlink_attributes& message) {
    for (const auto& [type, entry] :
         parse_attributes(attribute(message, RDMA_NLDEV_ATTR_RES_CM_ID)))
      if (const auto id = parse_attributes(entry); is_in_the_way(id, wanted))
        holder = describe_owner(id);
  };
  dump_resources(RDMA_NLDEV_CMD_GET, 0, [&](const netlink_attributes& device) {
    dump_resources(RDMA_NLDEV_CMD_RES_CM_ID_GET,
                   netlink_value<std::uint32_t>(attribute(device, RDMA_NLDEV_ATTR_DEV_INDEX)),
                   look_at_ids);
  });
  return holder;
}

} // namespace rpcrdma::fabric::verbs
