// SPDX-License-Identifier: BSD-3-Clause
#include "gateway/network.hpp"

#include <rpcrdma/error.hpp>

#include <fmt/core.h>

#include <arpa/inet.h>
#include <netinet/in.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <span>
#include <string>

namespace rpcrdma::gateway {
namespace {

std::span<const std::byte> address_bytes(const endpoint& address) noexcept {
  if (address.data()->sa_family == AF_INET)
    return std::as_bytes(
        std::span(&reinterpret_cast<const sockaddr_in*>(address.data())->sin_addr, 1));
  return std::as_bytes(
      std::span(&reinterpret_cast<const sockaddr_in6*>(address.data())->sin6_addr, 1));
}

std::optional<endpoint> numeric_host(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']'))
    text = text.substr(1, text.size() - 2);
  const std::string host(text);

  sockaddr_in v4{};
  v4.sin_family = AF_INET;
  if (inet_pton(AF_INET, host.c_str(), &v4.sin_addr) == 1)
    return endpoint(reinterpret_cast<const sockaddr&>(v4));
  sockaddr_in6 v6{};
  v6.sin6_family = AF_INET6;
  if (inet_pton(AF_INET6, host.c_str(), &v6.sin6_addr) == 1)
    return endpoint(reinterpret_cast<const sockaddr&>(v6));
  return std::nullopt;
}

} // namespace

network::network(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::optional<endpoint> base = numeric_host(text.substr(0, slash));
  if (!base)
    throw exception(errc::bad_option,
                    fmt::format("--allow {}: expected an address, or a range such as 192.0.2.0/24 "
                                "or 2001:db8::/32",
                                text));
  base_ = *base;
  prefix_ = 8 * address_bytes(base_).size();
  if (slash == std::string_view::npos)
    return;

  // An IPv4-mapped address has become plain IPv4, but its prefix was counted in IPv6 bits.
  const std::size_t longest = text.find(':') < slash ? 128 : 32;
  const std::size_t shortest = longest - prefix_;
  const char* const end = text.data() + text.size();
  const auto [stop, failure] = std::from_chars(text.data() + slash + 1, end, prefix_);
  if (failure != std::errc() || stop != end || prefix_ < shortest || prefix_ > longest)
    throw exception(errc::bad_option, fmt::format("--allow {}: the prefix length is from {} to {}",
                                                  text, shortest, longest));
  prefix_ -= shortest;
}

bool network::contains(const endpoint& peer) const noexcept {
  const auto ours = address_bytes(base_);
  const auto theirs = address_bytes(peer);
  const std::size_t whole = prefix_ / 8;
  const std::size_t bits = prefix_ % 8;
  return ours.size() == theirs.size() &&
         std::ranges::equal(ours.first(whole), theirs.first(whole)) &&
         (bits == 0 || ((ours[whole] ^ theirs[whole]) >> (8 - bits)) == std::byte{0});
}

bool is_loopback(const endpoint& address) {
  return network("127.0.0.0/8").contains(address) || network("::1").contains(address);
}

std::vector<std::byte> proxy_header(const endpoint& client, const endpoint& listener) {
  using namespace std::string_view_literals;
  constexpr auto signature = "\r\n\r\n\0\r\nQUIT\n"sv;
  constexpr std::size_t version_2_proxy = 0x2100;
  constexpr std::size_t tcp_over_ipv4 = 0x11;
  constexpr std::size_t tcp_over_ipv6 = 0x21;

  std::vector<std::byte> header;
  const auto put = [&](std::span<const std::byte> bytes) {
    std::ranges::copy(bytes, std::back_inserter(header));
  };
  const auto put16 = [&](std::size_t value) {
    header.push_back(static_cast<std::byte>(value >> 8U));
    header.push_back(static_cast<std::byte>(value));
  };

  const auto source = address_bytes(client);
  const auto destination = address_bytes(listener);
  put(std::as_bytes(std::span(signature)));
  put16(version_2_proxy | (source.size() == 4 ? tcp_over_ipv4 : tcp_over_ipv6));
  put16((2 * source.size()) + 4);
  put(source);
  if (destination.size() == source.size())
    put(destination);
  else // A dual-stack wildcard. The header has one family, so give that family's wildcard.
    header.resize(header.size() + source.size());
  put16(client.port());
  put16(listener.port());
  return header;
}

} // namespace rpcrdma::gateway
