// SPDX-License-Identifier: BSD-3-Clause
#include "common/console.hpp"

#include "common/background_writer.hpp"

#include <fmt/format.h>

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <system_error>
#include <utility>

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

/// The library's errors name its options, and a user of the programs needs the flags.
std::string with_flag_names(std::string line) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 10> flags{{
      {"context_options::memory", "--memory"},
      {"connection_options::inline_size", "--inline"},
      {"connection_options::credits", "--credits"},
      {"connection_options::max_payload", "--max-payload"},
      {"connection_options::registration", "--registration"},
      {"connection_options::crc", "--crc"},
      {"connection_options::tos", "--tos"},
      {"connection_options::source", "--source"},
      {"connection_options::remote_invalidation", "--no-remote-invalidation"},
      {"server_options::max_connections", "--max-connections"},
  }};
  for (const auto& [option, flag] : flags)
    if (const std::size_t at = line.find(option); at != std::string::npos)
      line.insert(at + option.size(), fmt::format(" ({})", flag));
  return line;
}

/// Null unless the program is a server.
std::atomic<background_writer*> background_output;
std::atomic<background_writer*> background_error;
std::atomic<std::uint64_t> suppressed_lines;

/// One write, so that threads do not interleave. If it fails there is nowhere left to say so.
void write_error(std::string text) {
  if (background_writer* writer = background_error)
    writer->write(std::move(text));
  else
    (void)std::fputs(text.c_str(), stderr);
}

/// A token bucket in front of `say`.
class rate_limited_log {
public:
  explicit constexpr rate_limited_log(std::string_view what) noexcept : what_(what) {}

  void add(std::string_view line) {
    const std::scoped_lock lock(mutex_);
    const clock::time_point now = clock::now();
    if (refilled_at_ - now > (burst - 1) * interval) {
      ++unreported_;
      ++suppressed_lines;
      return;
    }
    refilled_at_ = std::max(refilled_at_, now) + interval;
    report_suppressed();
    say(line);
  }

  void finish() {
    const std::scoped_lock lock(mutex_);
    report_suppressed();
  }

private:
  using clock = std::chrono::steady_clock;
  static constexpr int burst = 100;
  static constexpr std::chrono::seconds interval{1};

  void report_suppressed() {
    if (unreported_ != 0)
      say(fmt::format("{} more {} were not logged", std::exchange(unreported_, 0), what_));
  }

  std::string_view what_;
  std::mutex mutex_;
  clock::time_point refilled_at_; ///< When the bucket will be full again.
  std::uint64_t unreported_ = 0;
};

rate_limited_log peer_log("lines about peers");
rate_limited_log refusal_log("refusals");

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

void start_background_output() {
  if (background_error != nullptr)
    return;
  (void)std::signal(SIGPIPE, SIG_IGN); // libibverbs and libtirpc print their own warnings.
  background_output = &background_writer::start(STDOUT_FILENO);
  background_error = &background_writer::start(STDERR_FILENO);
}

void finish_background_output() {
  peer_log.finish();
  refusal_log.finish();
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (background_writer* writer : {background_error.load(), background_output.load()})
    if (writer != nullptr)
      writer->flush(deadline);
}

void say(std::string_view line) {
  write_error(
      fmt::format("{}: {}\n", program_invocation_short_name, with_flag_names(printable(line))));
}

void say_limited(std::string_view line) { peer_log.add(line); }

void say_refused(const endpoint& peer, std::string_view why) {
  refusal_log.add(fmt::format("{}: refused: {}", peer.to_string(), why));
}

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
}

void print_line(std::string_view line) {
  if (background_writer* writer = background_output) {
    writer->write(printable(line) + '\n');
    return;
  }
  fmt::print("{}\n", printable(line));
  flush_output();
}

void announce(const url& address) { print_line("listening on " + address.to_string()); }

counter dropped_lines() {
  std::uint64_t total = suppressed_lines;
  for (const background_writer* writer : {background_error.load(), background_output.load()})
    total += writer != nullptr ? writer->dropped() : 0;
  return {"log_lines_dropped", "Log lines that were suppressed, or could not be written", total,
          false};
}

void print_counters(std::span<const counter> counters) {
  std::string text;
  const auto add = [&text](const counter& each) {
    text += fmt::format("{} {}\n", each.name, each.value);
  };
  std::ranges::for_each(counters, add);
  add(dropped_lines());
  write_error(std::move(text));
}

} // namespace rpcrdma::cli
