// SPDX-License-Identifier: BSD-3-Clause
#include "conform/client/admission.hpp"

#include "common/console.hpp"

#include <fmt/format.h>
#include <ifaddrs.h>

#include <memory>
#include <system_error>

namespace rpcrdma::conform::client_mode {
namespace {

std::string without_scope(const endpoint& address) {
  const std::string host = address.host();
  return host.substr(0, host.find('%'));
}

std::vector<std::string> with_this_host(std::vector<std::string> ranges) {
  ifaddrs* first = nullptr;
  if (::getifaddrs(&first) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot list this host's addresses");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, ::freeifaddrs);
  ranges.emplace_back("127.0.0.0/8");
  for (const ifaddrs* each = first; each != nullptr; each = each->ifa_next)
    if (const sockaddr* address = each->ifa_addr;
        address != nullptr && (address->sa_family == AF_INET || address->sa_family == AF_INET6))
      ranges.push_back(without_scope(endpoint(*address)));
  return ranges;
}

} // namespace

admission::admission(std::vector<std::string> ranges)
    : allowed_(with_this_host(std::move(ranges))) {}

bool admission::admits(const endpoint& peer) const {
  if (allowed_.admits(peer))
    return true;
  if (!has_refused_.exchange(true))
    cli::say(fmt::format("refused {0}, which is another host: to test it, give --allow {0}",
                         without_scope(peer)));
  return false;
}

} // namespace rpcrdma::conform::client_mode
