// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The exported directory, and the way from a file handle to a file in it.
//
// A handle holds an inode number and that inode's generation, and no name: so it outlives renames
// and restarts, and dies with its file. Only root may open by inode number, so an index remembers
// where each file was last seen. The index is a hint and no more. Each use walks from the export's
// root again, through no symlink and no mount, and checks that it arrived at the right file.
//
// Where the hint fails, a survey of the whole tree renews the index. One is due after a start, and
// when a file that is in the index has gone behind the server's back. A handle that the index
// lacks after a survey is stale at once, so invented handles cause one survey in all.

#include "server/object.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <future>
#include <mutex>
#include <optional>
#include <shared_mutex>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace nfs3 {

struct handle_bytes {
  std::array<char, 28> bytes{};
  /// Points into this object.
  nfs_fh3 view() noexcept { return {{static_cast<u_int>(bytes.size()), bytes.data()}}; }
};

/// Calls `visit(name, inode, cookie)` from the position of an open directory on, until that returns
/// false. Returns true if it reached the end.
bool list_directory(int directory,
                    const std::function<bool(char*, std::uint64_t, std::uint64_t)>& visit);

/// Any thread may call it. A name is one component, with no slash or NUL.
class export_tree {
public:
  /// Throws `std::system_error`.
  explicit export_tree(const std::string& path);
  export_tree(const export_tree&) = delete;
  export_tree& operator=(const export_tree&) = delete;
  ~export_tree();

  [[nodiscard]] object root() const;
  [[nodiscard]] bool is_root(const object& file) const noexcept { return id_of(file) == root_id_; }
  /// It is on tmpfs, where there is no disk to wait for.
  [[nodiscard]] bool is_in_memory() const noexcept { return in_memory_; }
  [[nodiscard]] handle_bytes handle_of(const object& file) const;
  /// Fails with BADHANDLE, STALE, or JUKEBOX while a long survey is under way.
  [[nodiscard]] object resolve(const nfs_fh3& handle);
  /// Empty if there is no such name. At the root, ".." is the root.
  [[nodiscard]] std::optional<object> child(const object& directory, const std::string& name);

  /// The name of `file` has been removed.
  void unlinked(const object& directory, const std::string& name, object& file);
  void rename(const object& from, const std::string& old_name, const object& file, const object& to,
              const std::string& new_name);

  /// Whoever changes a file holds this, so that its weak cache consistency data spans no other
  /// client's change. Files share these mutexes.
  [[nodiscard]] std::mutex& mutex_of(const object& file) noexcept {
    return changing_[file.status().st_ino % changing_.size()];
  }

private:
  struct file_id {
    std::uint64_t volume = 0; ///< 0, or a device other than the root's: a Btrfs subvolume.
    std::uint64_t inode = 0;
    bool operator==(const file_id&) const = default;
  };
  struct hash_id {
    std::size_t operator()(const file_id& id) const noexcept {
      return id.inode ^ (id.volume << 32U);
    }
  };
  struct place {
    file_id directory;
    std::string name;
    bool operator==(const place&) const = default;
  };
  struct sighting {
    std::vector<place> places; ///< The latest first. Hard links make several.
    std::uint64_t survey = 0;  ///< The latest that had begun by then.
  };

  [[nodiscard]] file_id id_of(const object& file) const noexcept;
  std::optional<object> locate(file_id id);
  std::optional<object> follow_hints(file_id id);
  std::optional<std::string> hinted_path(file_id id, std::size_t choice);
  void remember(const object& directory, const std::string& name, const object& file);
  bool await_survey(file_id missing, std::uint64_t& wanted);
  void survey_tree();
  void survey_directory(file_id id);

  unique_fd root_;
  dev_t root_device_ = 0;
  file_id root_id_;
  bool in_memory_ = false;
  std::array<std::mutex, 64> changing_;

  /// A rename holds this alone, so that nobody finds the index and the tree at odds.
  std::shared_mutex renaming_;
  std::mutex index_mutex_; ///< Guards all that follows.
  std::unordered_map<file_id, sighting, hash_id> index_;
  std::uint64_t surveys_begun_ = 0;
  std::uint64_t surveys_ended_ = 0;
  std::vector<file_id> unsurveyed_;
  std::chrono::steady_clock::time_point survey_began_;
  bool survey_has_gaps_ = false;    ///< The latest could not look everywhere.
  bool survey_may_improve_ = false; ///< And the cause, such as a lack of descriptors, will pass.
  bool closing_ = false;
  std::shared_future<void> survey_;
};

} // namespace nfs3
