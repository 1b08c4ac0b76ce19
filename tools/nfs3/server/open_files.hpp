// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nfs3/server/file_locks.hpp"

#include <chrono>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

namespace nfs3 {

/// Opens regular files with the server's rights, so its caller first judges whether the user may.
/// Some stay open between calls. Any thread may call it.
class open_files {
public:
  using shared = std::shared_ptr<const rpcrdma::posix::descriptor>;

  open_files();

  /// The file stays open for a moment, since opening costs more than reading a page.
  [[nodiscard]] shared for_reading(const object& file);
  [[nodiscard]] shared for_writing(const object& file);
  /// Whether the server could no longer open a file of its own once that had this mode. That is so
  /// only for a server that is not root and has no user namespace.
  [[nodiscard]] static bool is_locked_out(const object& file, mode_t mode) noexcept;
  /// Keeps an O_RDWR descriptor of such a file for as long as clients use it.
  void keep(const object& file, rpcrdma::posix::descriptor opened);

private:
  using clock = std::chrono::steady_clock;
  /// While a file is open, no other can have its inode number.
  struct entry {
    shared opened;
    clock::time_point used;
  };
  using table = std::map<file_locks::key, entry>;

  [[nodiscard]] shared find(table& among, const object& file);
  void add(table& among, const object& file, shared opened);
  void close_regularly(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any filled_;
  table being_read_;
  table kept_;
  std::jthread closer_;
};

} // namespace nfs3
