// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Reading /proc and /sys, where any file may be another user's, or vanish meanwhile. What cannot be
// read is empty.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <string>
#include <vector>

namespace rpcrdma::posix {

/// In the order of their names.
inline std::vector<std::filesystem::path> visible_entries(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  std::error_code failure;
  for (std::filesystem::directory_iterator at(folder, failure); !failure && at != end(at);
       at.increment(failure))
    entries.push_back(at->path());
  std::ranges::sort(entries);
  return entries;
}

inline bool is_visible(const std::filesystem::path& file) noexcept {
  std::error_code hidden;
  return std::filesystem::exists(file, hidden);
}

inline std::string first_line(const std::filesystem::path& file) {
  std::string line;
  std::getline(std::ifstream(file), line);
  return line;
}

inline std::vector<std::string> lines_of(const std::filesystem::path& file) {
  std::vector<std::string> lines;
  std::ifstream in(file);
  for (std::string line; std::getline(in, line);)
    lines.push_back(std::move(line));
  return lines;
}

} // namespace rpcrdma::posix
