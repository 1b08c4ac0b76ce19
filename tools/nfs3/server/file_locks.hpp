// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "nfs3/server/object.hpp"

#include <map>
#include <mutex>
#include <utility>

namespace nfs3 {

/// A mutex for each file, which exists while a call holds it or waits for it. Files never share
/// one, since a call would then wait for work on another file.
class file_locks {
public:
  using key = std::pair<dev_t, ino_t>;
  static key key_of(const object& file) noexcept {
    return {file.status().st_dev, file.status().st_ino};
  }

  /// Whoever needs two takes them in the order of their keys.
  class guard {
  public:
    guard(file_locks& table, const object& file) : table_(table) {
      std::unique_lock held(table_.mutex_);
      entry_ = table_.entries_.try_emplace(key_of(file)).first;
      ++entry_->second.users;
      held.unlock();
      entry_->second.mutex.lock();
    }
    guard(const guard&) = delete;
    guard& operator=(const guard&) = delete;
    ~guard() {
      entry_->second.mutex.unlock();
      const std::scoped_lock held(table_.mutex_);
      if (--entry_->second.users == 0)
        table_.entries_.erase(entry_);
    }

  private:
    friend file_locks;
    struct entry {
      std::mutex mutex;
      unsigned users = 0;
    };
    file_locks& table_;
    std::map<key, entry>::iterator entry_;
  };

private:
  std::mutex mutex_;
  std::map<key, guard::entry> entries_;
};

} // namespace nfs3
