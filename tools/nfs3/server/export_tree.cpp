// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/export_tree.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <system_error>

namespace nfs3 {
namespace {

using rpcrdma::posix::descriptor;

constexpr std::size_t max_places = 8;
constexpr std::size_t max_depth = 4096; // Old hints can form a loop.

/// `open_beneath` for a path of any length.
descriptor open_deep(int directory, std::string path, rights used) {
  if (path.size() < PATH_MAX)
    return open_beneath(directory, path.c_str(), used);
  const std::size_t cut = path.rfind('/', PATH_MAX - 1);
  const descriptor midway = open_beneath(directory, path.substr(0, cut).c_str(), used);
  return midway ? open_deep(midway.get(), std::move(path.erase(0, cut + 1)), used) : descriptor();
}

/// Also tries each thing that the server needs from the system.
descriptor open_export(const std::string& path) {
  const auto need = [](bool works, const std::string& what) {
    if (!works)
      throw std::system_error(errno, std::generic_category(), what);
  };
  descriptor top(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC));
  need(static_cast<bool>(top), "cannot export " + path);
  need(::syscall(SYS_faccessat2, top.get(), "", F_OK, AT_EMPTY_PATH) == 0,
       "the server needs faccessat2 (Linux 5.8)");
  need(static_cast<bool>(open_beneath(top.get(), ".", rights::of_caller)), "cannot export " + path);
  // The first use keeps a descriptor, and later none may be free.
  need(static_cast<bool>(reopen(top.get(), O_PATH, rights::of_caller)), "the server needs /proc");
  return top;
}

} // namespace

bool list_directory(int directory, const entry_visitor& visit) {
  alignas(dirent64) std::array<char, 16384> batch;
  while (const ssize_t length = checked(::getdents64(directory, batch.data(), batch.size()))) {
    for (char* at = batch.data(); at < batch.data() + length;) {
      const auto* entry = reinterpret_cast<const dirent64*>(at);
      if (!visit(at + offsetof(dirent64, d_name), entry->d_ino,
                 static_cast<std::uint64_t>(entry->d_off)))
        return false;
      at += entry->d_reclen;
    }
  }
  return true;
}

export_tree::export_tree(const std::string& path) : root_(open_export(path)), volume_(root_) {
  root_.handle = volume_.identify(root_);
  root_id_ = id_of(root_);
  maintainer_ = std::jthread([this](const std::stop_token& stop) { maintain_index(stop); });
}

object export_tree::root() const {
  object top(descriptor(checked(::fcntl(root_.fd(), F_DUPFD_CLOEXEC, 0))));
  top.handle = root_.handle;
  return top;
}

object export_tree::identified(descriptor path) const {
  object file(std::move(path));
  file.handle = volume_.identify(file);
  return file;
}

object export_tree::resolve(const nfs_fh3& handle) {
  const handle_fields given = handle_fields::parse(handle);
  std::optional<object> file = locate(volume_.id_of(given));
  require(file && (given.volume == 0) == (file->handle.volume == 0), NFS3ERR_STALE);
  if (given.generation != file->handle.generation)
    accept_generation(*file, given.generation);
  file->handle = given;
  return std::move(*file);
}

/// The client knows a file of overlayfs from before it was copied up.
void export_tree::accept_generation(const object& file, std::uint64_t generation) {
  require(volume_.may_have_had(file, generation), NFS3ERR_STALE);
  index_lock held(index_mutex_);
  if (const auto known = index_.find(id_of(file));
      known != index_.end() && known->second.generation == generation)
    return;
  held.unlock();
  // The server cannot tell that generation from an invented one. So the handle gives no more than
  // the path would.
  require(follow_hints(id_of(file), rights::of_caller).has_value(), NFS3ERR_STALE);
  held.lock();
  if (const auto known = index_.find(id_of(file));
      known != index_.end() && known->second.generation == file.handle.generation)
    known->second.generation = generation;
}

/// Keeps the handle of a file the same when overlayfs copies it up.
void export_tree::use_known_generation(object& file) {
  if (!volume_.is_overlay())
    return;
  index_lock held(index_mutex_);
  const auto known = index_.find(id_of(file));
  if (known == index_.end() || known->second.generation == file.handle.generation)
    return;
  const std::uint64_t earlier = known->second.generation;
  held.unlock();
  if (volume_.may_have_had(file, earlier))
    file.handle.generation = earlier;
}

std::optional<object> export_tree::child(const object& directory, const std::string& name,
                                         rights used) {
  if (name == "." || name == "..") {
    require(used == rights::of_server || directory.allows(X_OK), NFS3ERR_ACCES);
    file_id wanted = id_of(directory);
    if (name == ".." && wanted != root_id_) {
      // By way of the root, in case the directory has just left the export.
      const std::scoped_lock held(index_mutex_);
      const auto known = index_.find(wanted);
      require(known != index_.end() && !known->second.places.empty(), NFS3ERR_STALE);
      wanted = known->second.places.front().directory;
    }
    std::optional<object> found = locate(wanted);
    if (found)
      use_known_generation(*found);
    return found;
  }

  const std::uint64_t renames_before = renames_;
  descriptor path = open_beneath(directory.fd(), name.c_str(), used);
  if (!path && errno == ENOENT)
    return std::nullopt;
  if (!path)
    throw failure(errno == EXDEV ? NFS3ERR_ACCES : status_of(errno));
  object file = identified(std::move(path));
  use_known_generation(file);

  const std::scoped_lock held(index_mutex_);
  if (sighting& seen = index_[id_of(file)]; seen.rename <= renames_before)
    remember(seen, file, {id_of(directory), name}); // Otherwise it has moved on meanwhile.
  return file;
}

std::size_t export_tree::files_indexed() {
  const std::scoped_lock held(index_mutex_);
  return index_.size();
}

void export_tree::unlinked(const object& directory, const std::string& name, object& file) {
  file.refresh();
  const std::scoped_lock held(index_mutex_);
  const auto known = index_.find(id_of(file));
  if (known == index_.end())
    return;
  if (file.status().st_nlink == 0)
    index_.erase(known);
  else
    std::erase(known->second.places, place{id_of(directory), name});
}

void export_tree::rename(const object& from, const std::string& old_name, const object& file,
                         const object& to, const std::string& new_name) {
  index_lock held(index_mutex_);
  const auto mark = being_renamed_.insert(id_of(file));
  held.unlock();
  const int result = ::renameat(from.fd(), old_name.c_str(), to.fd(), new_name.c_str());
  const nfsstat3 refusal = status_of(errno);
  held.lock();
  being_renamed_.erase(mark);
  rename_ended_.notify_all();
  require(result == 0, refusal);
  sighting& seen = index_[id_of(file)];
  seen.rename = ++renames_;
  remember(seen, file, {id_of(to), new_name});
}

/// The index is locked.
void export_tree::remember(sighting& seen, const object& file, place here) {
  // However a survey comes to hear of a directory, it looks inside: so no rename can hide one.
  if (file.is(S_IFDIR) && is_surveying() && seen.survey != surveys_begun_)
    to_survey_.push_back({id_of(file)});
  seen.survey = surveys_begun_;
  seen.generation = file.handle.generation;
  if (index_.size() == size_to_check_)
    work_is_due_.notify_one();

  if (!seen.places.empty() && seen.places.front() == here)
    return;
  std::erase(seen.places, here);
  const bool has_other_names = !file.is(S_IFDIR) && file.status().st_nlink > 1;
  seen.places.resize(has_other_names ? std::min(seen.places.size(), max_places - 1) : 0);
  seen.places.insert(seen.places.begin(), std::move(here));
}

/// Empty once there is no such choice, or no way from there to the root.
std::optional<std::string> export_tree::hinted_path(file_id id, std::size_t choice) {
  const std::scoped_lock held(index_mutex_);
  std::string path;
  for (std::size_t depth = 0; id != root_id_; ++depth, choice = 0) {
    const auto known = index_.find(id);
    if (known == index_.end() || choice >= known->second.places.size() || depth == max_depth)
      return std::nullopt;
    const place& at = known->second.places[choice];
    if (depth != 0)
      path.insert(0, 1, '/');
    path.insert(0, at.name);
    id = at.directory;
  }
  return path;
}

std::optional<object> export_tree::walk_to(file_id id, rights used) {
  for (std::size_t choice = 0; choice < max_places; ++choice) {
    std::optional<std::string> path = hinted_path(id, choice);
    if (!path)
      continue;
    if (descriptor found = open_deep(root_.fd(), std::move(*path), used)) {
      if (object file = identified(std::move(found)); id_of(file) == id)
        return file;
    } else if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != EXDEV) {
      throw failure(status_of(errno)); // This does not show that the file has gone.
    }
  }
  return std::nullopt;
}

std::optional<object> export_tree::follow_hints(file_id id, rights used) {
  if (id == root_id_)
    return root();
  for (;;) {
    const std::uint64_t renames_before = renames_;
    if (std::optional<object> file = walk_to(id, used))
      return file;
    if (!await_rename(id, renames_before))
      return std::nullopt;
  }
}

/// Returns true if a client's rename of the file, or of a directory above it, may have made a walk
/// fail. If that rename is still under way, it waits for it.
bool export_tree::await_rename(file_id id, std::uint64_t renames_before) {
  index_lock held(index_mutex_);
  for (std::size_t depth = 0; depth < max_depth; ++depth) {
    if (being_renamed_.contains(id)) {
      rename_ended_.wait(held, [&] { return !being_renamed_.contains(id); });
      return true;
    }
    const auto known = index_.find(id);
    if (known == index_.end() || known->second.places.empty())
      break;
    if (known->second.rename > renames_before)
      return true;
    id = known->second.places.front().directory;
  }
  return false;
}

std::optional<object> export_tree::locate(file_id id) {
  for (std::uint64_t wanted = 0;;) {
    if (std::optional<object> file = follow_hints(id))
      return file;
    if (!await_survey(id, wanted))
      return follow_hints(id); // A survey may have ended since the last look.
  }
}

} // namespace nfs3
