// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace nfs3 {

/// Counts bytes, and keeps a line up to date on standard error if that is a terminal.
class progress {
public:
  /// `total` is 0 if it is not known.
  explicit progress(std::uint64_t total);
  progress(const progress&) = delete;
  progress& operator=(const progress&) = delete;
  ~progress();

  void add(std::uint64_t bytes);
  void start_over() noexcept { done_ = 0; }
  /// Such as "copied 1048576 bytes in 0.002 s, 524.3 MB/s".
  [[nodiscard]] std::string summary() const;

private:
  using clock = std::chrono::steady_clock;
  [[nodiscard]] double seconds() const;

  std::uint64_t total_;
  std::uint64_t done_ = 0;
  bool on_terminal_;
  clock::time_point began_ = clock::now();
  clock::time_point shown_;
};

} // namespace nfs3
