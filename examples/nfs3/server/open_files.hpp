// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "server/object.hpp"

#include <array>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>

namespace nfs3 {

/// Keeps files open from one READ to the next, since opening costs more than reading a page. That
/// skips no check: the caller has still walked to the file, and judged its permissions. No file
/// stays open for long, so the space of one that is deleted comes back. Any thread may call it.
class open_files {
public:
  open_files();

  [[nodiscard]] std::shared_ptr<const unique_fd> for_reading(const object& file);

private:
  /// While a file is open, no other can have its inode number.
  struct entry {
    dev_t device = 0;
    ino_t inode = 0;
    timespec changed{}; ///< After a change of mode or ACL, the kernel has to judge again.
    std::shared_ptr<const unique_fd> opened;
  };
  using table = std::array<entry, 32>;

  void close_regularly(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any filled_;
  table by_inode_;
  bool holds_any_ = false;
  std::jthread closer_;
};

} // namespace nfs3
