// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/cp/progress.hpp"

#include <fmt/format.h>

#include <unistd.h>

#include <cstdio>

namespace nfs3 {
namespace {

constexpr const char* clear_line = "\r\x1b[K";

double megabytes(std::uint64_t bytes) { return static_cast<double>(bytes) / 1e6; }

} // namespace

progress::progress(std::uint64_t total)
    : total_(total), on_terminal_(::isatty(STDERR_FILENO) != 0) {}

progress::~progress() {
  if (on_terminal_)
    (void)std::fputs(clear_line, stderr);
}

void progress::add(std::uint64_t bytes) {
  done_ += bytes;
  if (!on_terminal_ || clock::now() - shown_ < std::chrono::milliseconds(100))
    return;
  shown_ = clock::now();
  const std::string share =
      done_ > total_ || total_ == 0
          ? ""
          : fmt::format(" of {:.1f} ({}%)", megabytes(total_), done_ * 100 / total_);
  fmt::print(stderr, "{}{:.1f} MB{}, {:.1f} MB/s", clear_line, megabytes(done_), share,
             megabytes(done_) / seconds());
}

double progress::seconds() const {
  return std::chrono::duration<double>(clock::now() - began_).count();
}

std::string progress::summary() const {
  const double elapsed = seconds();
  return fmt::format("copied {} bytes in {:.3f} s, {:.1f} MB/s", done_, elapsed,
                     megabytes(done_) / elapsed);
}

} // namespace nfs3
