// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Takes apart what the kernel sends over netlink.

#include <linux/netlink.h>

#include <algorithm>
#include <map>
#include <span>

namespace rpcrdma::fabric::verbs {

using netlink_bytes = std::span<const char>;
using netlink_attributes = std::multimap<int, netlink_bytes>;

template <class T> T netlink_value(netlink_bytes bytes) noexcept {
  T value{};
  std::copy_n(bytes.data(), std::min(sizeof value, bytes.size()), reinterpret_cast<char*>(&value));
  return value;
}

inline netlink_bytes after_aligned(netlink_bytes bytes, std::size_t length) noexcept {
  return bytes.subspan(std::min((length + 3) / 4 * 4, bytes.size()));
}

inline netlink_attributes parse_attributes(netlink_bytes bytes) {
  netlink_attributes found;
  for (;;) {
    const auto header = netlink_value<nlattr>(bytes);
    if (header.nla_len < sizeof header || header.nla_len > bytes.size())
      return found;
    found.emplace(header.nla_type & NLA_TYPE_MASK,
                  bytes.first(header.nla_len).subspan(sizeof header));
    bytes = after_aligned(bytes, header.nla_len);
  }
}

inline netlink_bytes attribute(const netlink_attributes& among, int type) {
  const auto found = among.find(type);
  return found != among.end() ? found->second : netlink_bytes();
}

/// Shows `visit` the type and the body of each message in a datagram. False if they have ended with
/// a control message, such as the end of a dump.
bool for_each_message(netlink_bytes rest, auto&& visit) {
  while (!rest.empty()) {
    const auto header = netlink_value<nlmsghdr>(rest);
    if (header.nlmsg_type < NLMSG_MIN_TYPE || header.nlmsg_len < sizeof header ||
        header.nlmsg_len > rest.size())
      return false;
    visit(header.nlmsg_type, rest.first(header.nlmsg_len).subspan(sizeof header));
    rest = after_aligned(rest, header.nlmsg_len);
  }
  return true;
}

} // namespace rpcrdma::fabric::verbs
