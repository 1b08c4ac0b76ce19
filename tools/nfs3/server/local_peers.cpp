// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/local_peers.hpp"

#include "common/network.hpp"
#include "nfs3/server/status.hpp"
#include "posix/descriptor.hpp"
#include "posix/system_files.hpp"

#include <rpcrdma/wire.hpp>

#include <ifaddrs.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <rdma/rdma_netlink.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <map>
#include <memory>
#include <sstream>

namespace nfs3 {
namespace {

using rpcrdma::cli::address_bytes;

template <class Body> struct netlink_message {
  nlmsghdr header;
  Body body;
};

inet_diag_req_v2 query_for(const rpcrdma::endpoint& from, const rpcrdma::endpoint& to) {
  inet_diag_req_v2 query{};
  query.sdiag_family = static_cast<std::uint8_t>(from.data()->sa_family);
  query.sdiag_protocol = IPPROTO_TCP;
  query.id.idiag_sport = htons(from.port());
  query.id.idiag_dport = htons(to.port());
  std::memcpy(query.id.idiag_src, address_bytes(from).data(), address_bytes(from).size());
  std::memcpy(query.id.idiag_dst, address_bytes(to).data(), address_bytes(to).size());
  if (query.sdiag_family == AF_INET6)
    query.id.idiag_if = reinterpret_cast<const sockaddr_in6*>(from.data())->sin6_scope_id;
  std::ranges::fill(query.id.idiag_cookie, INET_DIAG_NOCOOKIE);
  return query;
}

/// The numbers on the line of /proc/PID/status that starts with `label`.
std::vector<unsigned> numbers_after(const std::vector<std::string>& status,
                                    std::string_view label) {
  const auto line = std::ranges::find_if(
      status, [&](const std::string& text) { return text.starts_with(label); });
  std::istringstream rest(line == status.end() ? "" : line->substr(label.size()));
  return {std::istream_iterator<unsigned>(rest), std::istream_iterator<unsigned>()};
}

/// The user of a process, unless its real, effective, saved and file system user IDs differ.
std::optional<uid_t> sole_user(const std::vector<std::string>& status) {
  const std::vector<uid_t> users = numbers_after(status, "Uid:");
  if (users.empty() || std::ranges::count(users, users.front()) != std::ssize(users))
    return std::nullopt;
  return users.front();
}

std::optional<uid_t> user_of_process(std::uint32_t id) {
  const std::filesystem::path process = "/proc/" + std::to_string(id);
  // A user could connect, hand the connection to a child, and then run su or sudo.
  struct stat program{};
  const std::optional<uid_t> user = sole_user(rpcrdma::posix::lines_of(process / "status"));
  if (::stat((process / "exe").c_str(), &program) == 0 && (program.st_mode & S_ISUID) != 0)
    return std::nullopt;
  return user;
}

/// Netlink attributes by type, with their values as bytes.
using attribute_map = std::multimap<unsigned, std::string>;

attribute_map parse_attributes(std::string_view bytes) {
  attribute_map found;
  for (nlattr head{}; bytes.size() >= sizeof head;) {
    std::memcpy(&head, bytes.data(), sizeof head);
    const std::size_t length = std::max<std::size_t>(head.nla_len, sizeof head);
    found.emplace(head.nla_type & NLA_TYPE_MASK, bytes.substr(0, length).substr(sizeof head));
    bytes.remove_prefix(std::min(rpcrdma::wire::padded(length), bytes.size()));
  }
  return found;
}

template <class T> T value_of(const attribute_map& all, unsigned type) {
  T value{};
  if (const auto found = all.find(type); found != all.end())
    found->second.copy(reinterpret_cast<char*>(&value), sizeof value);
  return value;
}

/// What `rdma dev` and `rdma resource` ask the kernel: the attributes of each message in a dump.
std::vector<attribute_map> rdma_dump(unsigned command, std::optional<std::uint32_t> device = {}) {
  const rpcrdma::posix::descriptor kernel(
      checked(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_RDMA)));
  struct index_attribute {
    nlattr head;
    std::uint32_t value;
  };
  netlink_message<index_attribute> question{
      .header = {},
      .body = {{sizeof question.body, RDMA_NLDEV_ATTR_DEV_INDEX}, device.value_or(0)}};
  question.header.nlmsg_len = device ? sizeof question : sizeof question.header;
  question.header.nlmsg_type = static_cast<std::uint16_t>(RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, command));
  question.header.nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
  checked(::send(kernel.get(), &question, question.header.nlmsg_len, 0));

  std::vector<attribute_map> messages;
  for (std::string room(32768, '\0');;) {
    const ssize_t got = checked(::recv(kernel.get(), room.data(), room.size(), 0));
    for (std::string_view rest(room.data(), static_cast<std::size_t>(got)); !rest.empty();) {
      nlmsghdr head{};
      rest.copy(reinterpret_cast<char*>(&head), sizeof head);
      if (head.nlmsg_type == NLMSG_DONE || head.nlmsg_type == NLMSG_ERROR)
        return messages;
      messages.push_back(parse_attributes(rest.substr(0, head.nlmsg_len).substr(sizeof head)));
      rest.remove_prefix(std::min(rpcrdma::wire::padded(head.nlmsg_len), rest.size()));
    }
  }
}

bool has_address(const attribute_map& id, unsigned type, const rpcrdma::endpoint& wanted) {
  const auto stored = value_of<sockaddr_storage>(id, type);
  if (stored.ss_family != AF_INET && stored.ss_family != AF_INET6)
    return false;
  const rpcrdma::endpoint address(reinterpret_cast<const sockaddr&>(stored));
  return address.port() == wanted.port() &&
         std::ranges::equal(address_bytes(address), address_bytes(wanted));
}

std::vector<attribute_map> cm_ids_of(const attribute_map& device) {
  std::vector<attribute_map> ids;
  for (const attribute_map& message :
       rdma_dump(RDMA_NLDEV_CMD_RES_CM_ID_GET,
                 value_of<std::uint32_t>(device, RDMA_NLDEV_ATTR_DEV_INDEX)))
    if (const auto table = message.find(RDMA_NLDEV_ATTR_RES_CM_ID); table != message.end())
      for (const auto& [type, entry] : parse_attributes(table->second))
        ids.push_back(parse_attributes(entry));
  return ids;
}

} // namespace

std::optional<uid_t> owner_of_cm_id(const rpcrdma::endpoint& peer, const rpcrdma::endpoint& local) {
  for (const attribute_map& device : rdma_dump(RDMA_NLDEV_CMD_GET))
    for (const attribute_map& id : cm_ids_of(device))
      if (has_address(id, RDMA_NLDEV_ATTR_RES_SRC_ADDR, peer) &&
          has_address(id, RDMA_NLDEV_ATTR_RES_DST_ADDR, local))
        return id.contains(RDMA_NLDEV_ATTR_RES_KERN_NAME)
                   ? 0
                   : user_of_process(value_of<std::uint32_t>(id, RDMA_NLDEV_ATTR_RES_PID));
  return std::nullopt;
}

std::optional<uid_t> owner_of_socket(const rpcrdma::endpoint& peer,
                                     const rpcrdma::endpoint& local) {
  const rpcrdma::posix::descriptor kernel(
      checked(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG)));
  const netlink_message<inet_diag_req_v2> question{
      {sizeof question, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0}, query_for(peer, local)};
  checked(::send(kernel.get(), &question, sizeof question, 0));
  netlink_message<inet_diag_msg> answer{};
  checked(::recv(kernel.get(), &answer, sizeof answer, 0));

  // A socket that has been closed has no inode, and shows root as its owner.
  if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY ||
      answer.body.idiag_state != TCP_ESTABLISHED || answer.body.idiag_inode == 0)
    return std::nullopt;
  return answer.body.idiag_uid;
}

bool is_on_this_host(const rpcrdma::endpoint& address) {
  ifaddrs* first = nullptr;
  checked(::getifaddrs(&first));
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> all(first, ::freeifaddrs);
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next)
    if (each->ifa_addr != nullptr && each->ifa_addr->sa_family == address.data()->sa_family &&
        std::ranges::equal(address_bytes(rpcrdma::endpoint(*each->ifa_addr)),
                           address_bytes(address)))
      return true;
  return rpcrdma::cli::is_loopback(address);
}

std::vector<gid_t> groups_held_by(uid_t user) {
  std::vector<gid_t> held;
  for (const std::filesystem::path& process : rpcrdma::posix::visible_entries("/proc")) {
    struct stat folder{};
    if (::lstat(process.c_str(), &folder) != 0 || folder.st_uid != user)
      continue;
    const std::vector<std::string> status = rpcrdma::posix::lines_of(process / "status");
    // A set-user-ID program may have groups that its user lacks. So may a set-group-ID program, but
    // not as its real group, which comes first.
    std::vector<gid_t> groups = numbers_after(status, "Gid:");
    if (sole_user(status) != user || groups.empty())
      continue;
    groups.resize(1);
    std::ranges::copy(numbers_after(status, "Groups:"), std::back_inserter(groups));
    for (const gid_t group : groups)
      if (std::ranges::count(held, group) == 0)
        held.push_back(group);
  }
  return held;
}

} // namespace nfs3
