// SPDX-License-Identifier: BSD-3-Clause
#include <rpcrdma/address.hpp>
#include <rpcrdma/error.hpp>

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/in.h>
#include <strings.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <memory>

namespace rpcrdma {
namespace {

constexpr std::array<const char*, 3> scheme_names{"rdma", "iwarp", "tcp"};
constexpr std::uint16_t nfs_tcp_port = 2049;

[[noreturn]] void refuse_url(std::string_view text, std::string_view why) {
  throw exception(errc::bad_address, fmt::format("bad address \"{}\": {}", text, why));
}

std::string host_and_port(const std::string& host, std::uint16_t port) {
  return host.find(':') == std::string::npos ? fmt::format("{}:{}", host, port)
                                             : fmt::format("[{}]:{}", host, port);
}

} // namespace

endpoint::endpoint(const sockaddr& address) noexcept {
  if (address.sa_family == AF_INET) {
    std::memcpy(&storage_, &address, sizeof(sockaddr_in));
  } else if (address.sa_family == AF_INET6) {
    sockaddr_in6 six{};
    std::memcpy(&six, &address, sizeof six);
    if (IN6_IS_ADDR_V4MAPPED(&six.sin6_addr)) {
      const sockaddr_in four{AF_INET, six.sin6_port, {six.sin6_addr.s6_addr32[3]}, {}};
      std::memcpy(&storage_, &four, sizeof four);
    } else {
      std::memcpy(&storage_, &six, sizeof six);
    }
  }
}

socklen_t endpoint::size() const noexcept {
  return storage_.ss_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

std::string endpoint::host() const {
  std::array<char, NI_MAXHOST> text{};
  getnameinfo(data(), size(), text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

std::uint16_t endpoint::port() const noexcept {
  static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
  sockaddr_in either{};
  std::memcpy(&either, &storage_, sizeof either);
  return ntohs(either.sin_port);
}

std::string endpoint::to_string() const { return host_and_port(host(), port()); }

url::url(std::string_view text) {
  std::string_view rest = text;
  if (const auto end = rest.find("://"); end != std::string_view::npos) {
    const std::string name(rest.substr(0, end));
    const auto* found = std::ranges::find_if(
        scheme_names, [&](const char* known) { return strcasecmp(known, name.c_str()) == 0; });
    if (found == scheme_names.end())
      refuse_url(text, "the scheme is not rdma://, iwarp:// or tcp://");
    scheme = static_cast<rpcrdma::scheme>(found - scheme_names.begin());
    rest.remove_prefix(end + 3);
  }
  if (scheme == scheme::tcp)
    port = nfs_tcp_port;
  if (const auto slash = rest.find('/'); slash != std::string_view::npos) {
    path = rest.substr(slash);
    rest = rest.substr(0, slash);
    if (rest.ends_with(':') && !rest.ends_with("::")) // As in mount's HOST:/PATH.
      rest.remove_suffix(1);
  }

  if (rest.starts_with('[')) {
    const auto end = rest.find(']');
    if (end == std::string_view::npos)
      refuse_url(text, "the ] is missing");
    host = rest.substr(1, end - 1);
    rest.remove_prefix(end + 1);
  } else if (std::ranges::count(rest, ':') > 1) {
    refuse_url(text, "an IPv6 address goes in brackets, as in rdma://[::1]:20049");
  } else {
    host = rest.substr(0, rest.find(':'));
    rest.remove_prefix(host.size());
  }
  if (host.empty())
    refuse_url(text, "the host is missing; 0.0.0.0 or [::] listens on every address");

  if (rest.empty() || rest == ":")
    return;
  const char* end = rest.data() + rest.size();
  const auto parsed = std::from_chars(rest.data() + 1, end, port);
  if (rest.front() != ':' || parsed.ec != std::errc() || parsed.ptr != end)
    refuse_url(text, "the port is not a number from 0 to 65535");
}

std::string url::to_string() const {
  return fmt::format("{}://{}{}", scheme_names.at(static_cast<std::size_t>(scheme)),
                     host_and_port(host, port), path);
}

std::vector<endpoint> url::resolve() const {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  hints.ai_flags = AI_NUMERICSERV;
  addrinfo* first = nullptr;
  if (const int failure = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &first))
    throw exception(errc::bad_address,
                    fmt::format("cannot resolve \"{}\": {}", host, gai_strerror(failure)));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);

  std::vector<endpoint> found;
  for (const addrinfo* each = first; each != nullptr; each = each->ai_next)
    found.emplace_back(*each->ai_addr);
  return found;
}

} // namespace rpcrdma
