// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/verbs/local_address.hpp"

#include "fabric/verbs/netlink.hpp"

#include <linux/rtnetlink.h>
#include <netinet/in.h>

#include <array>
#include <cstddef>
#include <cstring>

namespace rpcrdma::fabric::verbs {
namespace {

std::span<const char> host_bytes(const endpoint& address) noexcept {
  const std::span whole(reinterpret_cast<const char*>(address.data()), address.size());
  return address.data()->sa_family == AF_INET6
             ? whole.subspan(offsetof(sockaddr_in6, sin6_addr), sizeof(in6_addr))
             : whole.subspan(offsetof(sockaddr_in, sin_addr), sizeof(in_addr));
}

bool is_about(netlink_bytes change, const endpoint& address) {
  // Where there is an IFA_LOCAL, IFA_ADDRESS may be the other end of a point-to-point link.
  const auto parts = parse_attributes(after_aligned(change, sizeof(ifaddrmsg)));
  const auto local = attribute(parts, parts.contains(IFA_LOCAL) ? IFA_LOCAL : IFA_ADDRESS);
  // Several interfaces may have the same link-local address.
  sockaddr_in6 six{};
  std::memcpy(&six, address.data(), address.size());
  return std::ranges::equal(local, host_bytes(address)) &&
         (six.sin6_scope_id == 0 ||
          six.sin6_scope_id == netlink_value<ifaddrmsg>(change).ifa_index);
}

} // namespace

bool is_wildcard(const endpoint& address) noexcept {
  return std::ranges::all_of(host_bytes(address), [](char each) { return each == 0; });
}

bool is_same_host(const endpoint& left, const endpoint& right) noexcept {
  return std::ranges::equal(host_bytes(left), host_bytes(right));
}

address_watch::address_watch(detail::event_loop& loop, const endpoint& address,
                             callback<> on_deletion)
    : address_(address), on_deletion_(std::move(on_deletion)),
      watch_(loop, [this](std::uint32_t) { read_changes(); }) {
  if (is_wildcard(address))
    return;
  changes_ = posix::descriptor(
      ::socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE));
  sockaddr_nl groups{};
  groups.nl_family = AF_NETLINK;
  groups.nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR;
  if (::bind(changes_.get(), reinterpret_cast<sockaddr*>(&groups), sizeof groups) == 0)
    watch_.set(changes_.get(), EPOLLIN);
}

void address_watch::read_changes() {
  std::array<char, 4096> datagram{};
  const ssize_t size = ::recv(changes_.get(), datagram.data(), datagram.size(), 0);
  if (size <= 0)
    return;
  bool deleted = false;
  for_each_message({datagram.data(), static_cast<std::size_t>(size)},
                   [&](unsigned type, netlink_bytes body) {
                     deleted |= type == RTM_DELADDR && is_about(body, address_);
                   });
  if (deleted)
    on_deletion_();
}

} // namespace rpcrdma::fabric::verbs
