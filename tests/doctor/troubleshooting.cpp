// SPDX-License-Identifier: BSD-3-Clause
// docs/troubleshooting.md quotes messages in the first column of its tables, with … for what
// varies.

#include "support/catch.hpp"
#include "support/process.hpp"

#include <filesystem>
#include <sstream>

namespace rpcrdma::test {
namespace {

/// With adjacent string literals joined, and their quotes unescaped.
std::string joined_literals(const std::string& source) {
  std::string text;
  for (std::size_t at = 0; at < source.size(); ++at) {
    const std::size_t next = source[at] == '"' ? source.find_first_not_of(" \n", at + 1) : at;
    if (source.compare(at, 2, "\\\"") == 0)
      text += source[++at];
    else if (next > at + 1 && next < source.size() && source[next] == '"')
      at = next;
    else
      text += source[at];
  }
  return text;
}

std::vector<std::string> split_at(const std::string& text, std::string_view mark) {
  std::vector<std::string> parts;
  for (std::size_t from = 0; from <= text.size();) {
    const std::size_t to = std::min(text.find(mark, from), text.size());
    parts.push_back(text.substr(from, to - from));
    from = to + mark.size();
  }
  return parts;
}

std::string trimmed(const std::string& text) {
  const std::size_t first = text.find_first_not_of(' ');
  return first == std::string::npos ? ""
                                    : text.substr(first, text.find_last_not_of(' ') + 1 - first);
}

} // namespace

TEST_CASE("every message that the troubleshooting page quotes is in the sources") {
  std::string sources;
  for (const char* folder : {RPCRDMA_SOURCE_DIR "/lib", RPCRDMA_SOURCE_DIR "/tools"})
    for (const auto& file : std::filesystem::recursive_directory_iterator(folder))
      if (file.is_regular_file())
        sources += joined_literals(read_file(file.path()));

  std::istringstream page(read_file(RPCRDMA_SOURCE_DIR "/docs/troubleshooting.md"));
  std::size_t messages = 0;
  bool in_index = false;
  for (std::string line; std::getline(page, line);) {
    in_index = line.starts_with("| Message |") || (in_index && line.starts_with('|'));
    if (!in_index)
      continue;
    const auto quoted = split_at(split_at(line, "|").at(1), "`");
    for (std::size_t index = 1; index < quoted.size(); index += 2, ++messages)
      for (const std::string& words : split_at(quoted[index], "…")) {
        CAPTURE(line, words);
        const bool is_there = sources.find(trimmed(words)) != std::string::npos;
        CHECK(is_there);
      }
  }
  CHECK(messages > 80);
}

} // namespace rpcrdma::test
