// SPDX-License-Identifier: BSD-3-Clause
#include "transport/limits.hpp"

#include <rpcrdma/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace rpcrdma {
namespace {

void require_option(std::string_view name, std::size_t value, std::size_t least, std::size_t most) {
  if (value < least || value > most)
    throw exception(errc::bad_option,
                    fmt::format("{} is {}, but has to be from {} to {}", name, value, least, most));
}

void require_time(std::string_view name, std::chrono::milliseconds value, int least) {
  if (value.count() < least)
    throw exception(errc::bad_option, fmt::format("{} is {} ms, but has to be at least {} ms", name,
                                                  value.count(), least));
}

} // namespace

const char* to_string(registration mode) noexcept {
  switch (mode) {
  case registration::window:
    return "window";
  case registration::region:
    return "region";
  case registration::automatic:
    break;
  }
  return "auto";
}

std::vector<endpoint> detail::resolve_source(const std::string& text) {
  if (text.empty())
    return {};
  const bool bare_ipv6 = !text.starts_with('[') && std::ranges::count(text, ':') > 1;
  url source(bare_ipv6 ? "[" + text + "]" : text);
  if (bare_ipv6 || text.ends_with(']') || text.find(':') == std::string::npos)
    source.port = 0;
  return source.resolve();
}

void detail::validate(const connection_options& options) {
  constexpr std::size_t kib = 1024;
  require_option("connection_options::inline_size", options.inline_size, kib, 256 * kib);
  if (options.inline_size % kib != 0)
    throw exception(
        errc::bad_option,
        fmt::format("connection_options::inline_size is {}, but has to be a multiple of 1024",
                    options.inline_size));
  require_option("connection_options::credits", options.credits, 2, 1024);
  require_option("connection_options::backchannel_credits", options.backchannel_credits, 1, 64);
  require_option("connection_options::max_payload", options.max_payload, kib, 16 * kib * kib);
  require_time("connection_options::connect_timeout", options.connect_timeout, 1);
  require_time("connection_options::peer_timeout", options.peer_timeout, 1000);
}

void detail::validate(const client_options& options) {
  validate(options.transport);
  require_option("client_options::connections", options.connections, 1, 16);
  require_time("client_options::reconnect_delay", options.reconnect_delay, 0);
  require_time("client_options::max_reconnect_delay", options.max_reconnect_delay, 0);
}

void detail::validate(const server_options& options) {
  validate(options.transport);
  require_time("server_options::stall_timeout", options.stall_timeout, 1);
}

} // namespace rpcrdma
