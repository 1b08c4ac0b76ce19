// SPDX-License-Identifier: BSD-3-Clause
#include "doctor/report.hpp"

#include "common/console.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <iterator>

namespace rpcrdma::doctor {

void report::ok(std::string_view check, std::string text) {
  checks.push_back({verdict::ok, std::string(check), std::move(text)});
}

void report::note(std::string_view check, std::string text, std::string fix) {
  remark(false, check, std::move(text), std::move(fix));
}

void report::finding(std::string_view check, std::string cause, std::string fix) {
  remark(true, check, std::move(cause), std::move(fix));
}

void report::remark(bool matters, std::string_view check, std::string cause, std::string fix) {
  checks.push_back({matters ? verdict::finding : verdict::note, std::string(check),
                    std::move(cause), std::move(fix)});
}

std::vector<entry> report::all(verdict wanted) const {
  std::vector<entry> found;
  for (const auto* list : {&checks, &steps})
    std::ranges::copy_if(*list, std::back_inserter(found),
                         [&](const entry& each) { return each.verdict == wanted; });
  return found;
}

std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char each) {
    return std::isalnum(each) != 0 ||
           std::string_view("%+,-./:@_").find(static_cast<char>(each)) != std::string_view::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain))
    return std::string(text);

  std::string inside;
  if (cli::printable(text) == text) {
    for (const char each : text)
      inside += each == '\'' ? std::string(R"('\'')") : std::string(1, each);
    return fmt::format("'{}'", inside);
  }
  // With no quote inside, this stays one harmless word in a shell that lacks $'...'.
  for (const char each : text)
    inside += is_plain(static_cast<unsigned char>(each))
                  ? std::string(1, each)
                  : fmt::format("\\x{:02x}", static_cast<unsigned char>(each));
  return fmt::format("$'{}'", inside);
}

} // namespace rpcrdma::doctor
