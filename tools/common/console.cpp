// SPDX-License-Identifier: BSD-3-Clause
#include "common/console.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace rpcrdma::cli {
namespace {

/// The length of the UTF-8 character that starts `text`, or 0 if it is malformed or a control.
std::size_t printable_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text.front());
  if (lead < 0x80)
    return lead >= 0x20 && lead != 0x7f ? 1 : 0;

  std::size_t length = 2;
  char32_t least = 0xa0; // Lower ones are overlong, or C1 controls.
  if (lead >= 0xf0) {
    length = 4;
    least = 0x10000;
  } else if (lead >= 0xe0) {
    length = 3;
    least = 0x800;
  }
  if (lead < 0xc0 || lead > 0xf4 || text.size() < length)
    return 0;

  char32_t code = lead & (0x7fU >> length);
  for (const char each : text.substr(1, length - 1)) {
    const auto byte = static_cast<unsigned char>(each);
    if ((byte & 0xc0U) != 0x80)
      return 0;
    code = (code << 6U) | (byte & 0x3fU);
  }
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool changes_layout =
      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < least || code > 0x10ffff || surrogate || changes_layout ? 0 : length;
}

/// One write, so that threads do not interleave. If it fails there is nowhere left to say so.
void write_error(const std::string& text) { (void)std::fputs(text.c_str(), stderr); }

} // namespace

std::string printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    if (const std::size_t length = printable_length(text); length != 0) {
      result += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text.front()));
      text.remove_prefix(1);
    }
  }
  return result;
}

void say(std::string_view line) {
  write_error(fmt::format("{}: {}\n", program_invocation_short_name, printable(line)));
}

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
}

void announce(const url& address) {
  fmt::print("listening on {}\n", printable(address.to_string()));
  flush_output();
}

void print_counters(std::span<const counter> counters) {
  std::string text;
  for (const counter& each : counters)
    text += fmt::format("{} {}\n", each.name, each.value);
  write_error(text);
}

} // namespace rpcrdma::cli
