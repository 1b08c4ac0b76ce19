// SPDX-License-Identifier: BSD-3-Clause
#include "server/open_files.hpp"

#include <fcntl.h>

#include <chrono>
#include <utility>

namespace nfs3 {

open_files::open_files()
    : closer_([this](const std::stop_token& stop) { close_regularly(stop); }) {}

// Closing a deleted file can take long, so neither function does that under the mutex.
std::shared_ptr<const unique_fd> open_files::for_reading(const object& file) {
  const struct stat& now = file.status();
  entry& slot = by_inode_.at(now.st_ino % by_inode_.size());
  {
    const std::scoped_lock held(mutex_);
    if (slot.opened && slot.device == now.st_dev && slot.inode == now.st_ino &&
        slot.changed.tv_sec == now.st_ctim.tv_sec && slot.changed.tv_nsec == now.st_ctim.tv_nsec)
      return slot.opened;
  }
  entry other{now.st_dev, now.st_ino, now.st_ctim,
              std::make_shared<const unique_fd>(file.open(O_RDONLY))};
  const std::scoped_lock held(mutex_);
  std::swap(slot, other);
  if (!std::exchange(holds_any_, true))
    filled_.notify_one();
  return slot.opened;
}

void open_files::close_regularly(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds longest_open{250};
  while (!stop.stop_requested()) {
    table closing;
    std::unique_lock held(mutex_);
    filled_.wait(held, stop, [this] { return holds_any_; });
    filled_.wait_for(held, stop, longest_open, [] { return false; });
    closing.swap(by_inode_);
    holds_any_ = false;
  }
}

} // namespace nfs3
