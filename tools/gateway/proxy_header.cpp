// SPDX-License-Identifier: BSD-3-Clause
#include "gateway/proxy_header.hpp"

#include "common/network.hpp"

#include <algorithm>
#include <iterator>

namespace rpcrdma::gateway {

std::vector<std::byte> proxy_header(const endpoint& client, std::uint16_t source_port,
                                    const endpoint& listener) {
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

  const auto source = cli::address_bytes(client);
  const auto destination = cli::address_bytes(listener);
  put(std::as_bytes(std::span(signature)));
  put16(version_2_proxy | (source.size() == 4 ? tcp_over_ipv4 : tcp_over_ipv6));
  put16((2 * source.size()) + 4);
  put(source);
  if (destination.size() == source.size())
    put(destination);
  else // A dual-stack wildcard. The header has one family, so give that family's wildcard.
    header.resize(header.size() + source.size());
  put16(source_port);
  put16(listener.port());
  return header;
}

} // namespace rpcrdma::gateway
