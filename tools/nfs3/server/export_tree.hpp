// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The exported directory, and the way from a file handle to a file in it.
//
// A handle holds an inode number and that inode's generation, and no name: so it outlives renames
// and restarts, and dies with its file. Only root may open by inode number, so an index remembers
// where each file was last seen. The index is a hint and no more. Each use walks from the export's
// root again, through no symlink and no mount, and checks that it arrived at the right file.
//
// Where the hint fails, a survey of the whole tree renews the index (survey.cpp). It has a thread
// of its own, and only the calls whose files are missing wait for it.

#include "nfs3/server/file_system.hpp"
#include "nfs3/server/object.hpp"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

namespace nfs3 {

/// Takes an entry's name, inode number and cookie. Returns false to stop the listing.
using entry_visitor = std::function<bool(char*, std::uint64_t, std::uint64_t)>;
/// Lists an open directory from its position on. Returns true if it reached the end.
bool list_directory(int directory, const entry_visitor& visit);

/// Any thread may call it. A name is one component, with no slash or NUL.
class export_tree {
public:
  /// Throws `std::system_error`.
  explicit export_tree(const std::string& path);

  [[nodiscard]] const file_system& volume() const noexcept { return volume_; }
  [[nodiscard]] object root() const;
  [[nodiscard]] bool is_root(const object& file) const noexcept { return id_of(file) == root_id_; }
  /// Fails with BADHANDLE, STALE, or JUKEBOX while a long survey is under way.
  [[nodiscard]] object resolve(const nfs_fh3& handle);
  /// Empty if there is no such name. At the root, ".." is the root.
  [[nodiscard]] std::optional<object> child(const object& directory, const std::string& name,
                                            rights used = rights::of_caller);

  [[nodiscard]] std::size_t files_indexed();

  /// The name of `file` has been removed.
  void unlinked(const object& directory, const std::string& name, object& file);
  void rename(const object& from, const std::string& old_name, const object& file, const object& to,
              const std::string& new_name);

private:
  struct place {
    file_id directory;
    std::string name;
    bool operator==(const place&) const = default;
  };
  struct sighting {
    std::vector<place> places;    ///< The latest first. Hard links make several.
    std::uint64_t generation = 0; ///< The one that clients know. See `file_system::may_have_had`.
    std::uint64_t survey = 0;     ///< The latest that had begun by then.
    std::uint64_t rename = 0;     ///< The value of `renames_` after the file was last renamed.
  };
  struct survey_item {
    file_id directory;
    std::chrono::nanoseconds listed{0}; ///< When, by the clock that files' times come from.
    bool is_conclusive = true;          ///< Otherwise another try could see more of it.
  };
  using index_lock = std::unique_lock<std::mutex>;

  [[nodiscard]] file_id id_of(const object& file) const noexcept {
    return volume_.id_of(file.handle);
  }
  [[nodiscard]] object identified(rpcrdma::posix::descriptor path) const;
  void use_known_generation(object& file);
  void accept_generation(const object& file, std::uint64_t generation);
  std::optional<object> locate(file_id id);
  std::optional<object> follow_hints(file_id id, rights used = rights::of_server);
  std::optional<object> walk_to(file_id id, rights used);
  bool await_rename(file_id id, std::uint64_t renames_before);
  std::optional<std::string> hinted_path(file_id id, std::size_t choice);
  void remember(sighting& seen, const object& file, place here);

  // survey.cpp
  bool await_survey(file_id missing, std::uint64_t& wanted);
  void maintain_index(const std::stop_token& stop);
  void survey_tree(index_lock& held, const std::stop_token& stop);
  void survey_directory(survey_item& item, const std::stop_token& stop);
  void forget_missing(index_lock& held, const std::stop_token& stop, std::uint64_t unseen_since);
  [[nodiscard]] bool is_surveying() const noexcept { return surveys_begun_ != surveys_ended_; }

  static constexpr std::size_t least_size_to_check = 4096;

  object root_;
  file_system volume_;
  file_id root_id_;

  std::atomic<std::uint64_t> renames_ = 0;

  std::mutex index_mutex_; ///< Guards all that follows. Nobody holds it over a system call.
  /// A hash table would stop every call while it grows.
  std::map<file_id, sighting> index_;
  std::multiset<file_id> being_renamed_; ///< For these, the index and the tree may be at odds.
  std::condition_variable rename_ended_;
  std::size_t size_to_check_ = least_size_to_check;
  bool is_complete_ = false; ///< A file that the index lacks is not in the export.
  std::uint64_t surveys_begun_ = 0;
  std::uint64_t surveys_ended_ = 0;
  std::deque<survey_item> to_survey_;
  std::chrono::steady_clock::time_point survey_began_;
  std::size_t awaiting_survey_ = 0;
  std::condition_variable_any work_is_due_;
  std::condition_variable survey_ended_;
  std::jthread maintainer_;
};

} // namespace nfs3
