// SPDX-License-Identifier: BSD-3-Clause
#include "common/background_writer.hpp"

#include "posix/signals_blocked.hpp"

#include <fmt/format.h>

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string_view>
#include <thread>

namespace rpcrdma::cli {
namespace {

std::uint64_t count_lines(std::string_view text) {
  return static_cast<std::uint64_t>(std::ranges::count(text, '\n'));
}

bool write_whole(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::write(descriptor, text.data(), text.size());
    if (count > 0) {
      text.remove_prefix(static_cast<std::size_t>(count));
    } else if (count < 0 && errno == EAGAIN) { // Another process has set O_NONBLOCK.
      pollfd room{descriptor, POLLOUT, 0};
      ::poll(&room, 1, -1);
    } else if (count == 0 || errno != EINTR) {
      return false;
    }
  }
  return true;
}

} // namespace

background_writer& background_writer::start(int descriptor) {
  auto* writer = new background_writer(descriptor); // NOLINT(*-owning-memory): never destroyed.
  // A write then cannot kill the process by SIGPIPE or SIGXFSZ, or stop it by SIGTTOU.
  const posix::signals_blocked guard;
  std::thread(&background_writer::run, writer).detach();
  return *writer;
}

void background_writer::write(std::string lines) {
  const std::scoped_lock lock(mutex_);
  if (waiting_bytes_ >= capacity) {
    dropped_ += count_lines(lines);
    return;
  }
  waiting_bytes_ += lines.size();
  queue_.push_back(std::move(lines));
  changed_.notify_all();
}

void background_writer::flush(std::chrono::steady_clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_until(lock, deadline, [this] { return waiting_bytes_ == 0; });
}

std::uint64_t background_writer::dropped() const {
  const std::scoped_lock lock(mutex_);
  return dropped_;
}

void background_writer::run() {
  std::uint64_t reported = 0;
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return !queue_.empty(); });
    const std::string lines = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    const bool written = write_whole(descriptor_, lines);
    lock.lock();

    if (!written) {
      dropped_ += count_lines(lines);
    } else if (const std::uint64_t total = dropped_; queue_.empty() && total != reported) {
      // The reader has caught up, so it can be told what it missed.
      lock.unlock();
      if (write_whole(descriptor_, fmt::format("{}: {} lines could not be written here\n",
                                               program_invocation_short_name, total - reported)))
        reported = total;
      lock.lock();
    }
    waiting_bytes_ -= lines.size();
    changed_.notify_all();
  }
}

} // namespace rpcrdma::cli
