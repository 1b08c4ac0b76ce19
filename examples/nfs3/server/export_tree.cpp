// SPDX-License-Identifier: BSD-3-Clause
#include "server/export_tree.hpp"

#include <rpcrdma/wire.hpp>

#include <dirent.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>
#include <climits>
#include <system_error>

namespace nfs3 {
namespace {

constexpr std::uint32_t handle_format = 0x52524401;
constexpr std::size_t max_places = 8;
constexpr std::size_t max_depth = 4096; // Old hints can form a loop.
/// For this long after a survey began, a call waits for it. Later ones are told to come back.
constexpr std::chrono::seconds survey_patience{2};

unique_fd open_beneath(int directory, const char* path) {
  open_how how{};
  how.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
  how.resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV;
  return unique_fd(static_cast<int>(::syscall(SYS_openat2, directory, path, &how, sizeof how)));
}

/// The same for a path of any length.
unique_fd open_deep(int directory, std::string path) {
  if (path.size() < PATH_MAX)
    return open_beneath(directory, path.c_str());
  const std::size_t cut = path.rfind('/', PATH_MAX - 1);
  const unique_fd midway = open_beneath(directory, path.substr(0, cut).c_str());
  return midway ? open_deep(midway.get(), std::move(path.erase(0, cut + 1))) : unique_fd();
}

/// Tells a file from earlier ones with its inode number. The file system's own handle does that;
/// where it has none, the time of birth must do.
std::uint64_t generation_of(const object& file) {
  constexpr int identify_only = 0x200; // AT_HANDLE_FID, which overlayfs needs.
  alignas(::file_handle) std::array<char, sizeof(::file_handle) + MAX_HANDLE_SZ> room{};
  auto* native = reinterpret_cast<::file_handle*>(room.data());
  for (const int flags : {AT_EMPTY_PATH, AT_EMPTY_PATH | identify_only}) {
    int mount = 0;
    native->handle_bytes = MAX_HANDLE_SZ;
    if (::name_to_handle_at(file.fd(), "", native, &mount, flags) != 0)
      continue;
    std::uint64_t hash = 0xcbf29ce484222325; // FNV-1a, which no build or run changes.
    for (const char byte : std::span(room).subspan(sizeof *native, native->handle_bytes))
      hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
    return hash;
  }
  struct statx more{};
  checked(::statx(file.fd(), "", AT_EMPTY_PATH, STATX_BTIME, &more));
  return (static_cast<std::uint64_t>(more.stx_btime.tv_sec) << 32U) | more.stx_btime.tv_nsec;
}

} // namespace

bool list_directory(int directory,
                    const std::function<bool(char*, std::uint64_t, std::uint64_t)>& visit) {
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

export_tree::export_tree(const std::string& path)
    : root_(::open(path.c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC)) {
  if (!root_ || !open_beneath(root_.get(), "."))
    throw std::system_error(errno, std::generic_category(),
                            errno == ENOSYS ? "openat2 (Linux 5.6)" : "cannot export " + path);
  const object top = root();
  if (::access(top.proc_path().c_str(), F_OK) != 0)
    throw std::system_error(errno, std::generic_category(), "the server needs /proc");
  (void)top.open(O_PATH); // Its first use keeps a descriptor, and later none may be free.
  root_device_ = top.status().st_dev;
  root_id_ = id_of(top);
  struct statfs volume{};
  in_memory_ = ::fstatfs(root_.get(), &volume) == 0 && volume.f_type == TMPFS_MAGIC;
}

export_tree::~export_tree() {
  std::unique_lock held(index_mutex_);
  closing_ = true;
  held.unlock();
  if (survey_.valid())
    survey_.wait();
}

object export_tree::root() const {
  return object(unique_fd(checked(::fcntl(root_.get(), F_DUPFD_CLOEXEC, 0))));
}

export_tree::file_id export_tree::id_of(const object& file) const noexcept {
  const struct stat& status = file.status();
  return {status.st_dev == root_device_ ? 0 : status.st_dev, status.st_ino};
}

handle_bytes export_tree::handle_of(const object& file) const {
  const file_id id = id_of(file);
  handle_bytes handle;
  auto* at =
      rpcrdma::wire::store32(reinterpret_cast<std::byte*>(handle.bytes.data()), handle_format);
  for (const std::uint64_t field : {id.volume, id.inode, generation_of(file)})
    at = rpcrdma::wire::store64(at, field);
  return handle;
}

object export_tree::resolve(const nfs_fh3& handle) {
  using rpcrdma::wire::load64;
  const auto* bytes = reinterpret_cast<const std::byte*>(handle.data.data_val);
  require(handle.data.data_len == sizeof(handle_bytes) &&
              rpcrdma::wire::load32(bytes) == handle_format,
          NFS3ERR_BADHANDLE);
  std::optional<object> file = locate({load64(bytes + 4), load64(bytes + 12)});
  if (!file || generation_of(*file) != load64(bytes + 20))
    throw failure(NFS3ERR_STALE);
  return std::move(*file);
}

std::optional<object> export_tree::child(const object& directory, const std::string& name) {
  if (name == "." || (name == ".." && is_root(directory)))
    return locate(id_of(directory));
  if (name == "..") { // By way of the root, in case the directory has just left the export.
    std::unique_lock held(index_mutex_);
    const auto known = index_.find(id_of(directory));
    require(known != index_.end() && !known->second.places.empty(), NFS3ERR_STALE);
    const file_id parent = known->second.places.front().directory;
    held.unlock();
    return locate(parent);
  }

  const std::shared_lock steady(renaming_);
  unique_fd path = open_beneath(directory.fd(), name.c_str());
  if (!path && errno == ENOENT)
    return std::nullopt;
  if (!path)
    throw failure(errno == EXDEV ? NFS3ERR_ACCES : status_of(errno));
  object file(std::move(path));
  remember(directory, name, file);
  return file;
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
  const std::scoped_lock alone(renaming_);
  checked(::renameat(from.fd(), old_name.c_str(), to.fd(), new_name.c_str()));
  remember(to, new_name, file);
}

void export_tree::remember(const object& directory, const std::string& name, const object& file) {
  place here{id_of(directory), name};
  const std::scoped_lock held(index_mutex_);
  sighting& seen = index_[id_of(file)];
  // However a survey comes to hear of a directory, it looks inside: so no rename can hide one.
  if (file.is(S_IFDIR) && surveys_begun_ != surveys_ended_ && seen.survey != surveys_begun_)
    unsurveyed_.push_back(id_of(file));
  seen.survey = surveys_begun_;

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

std::optional<object> export_tree::follow_hints(file_id id) {
  if (id == root_id_)
    return root();
  const std::shared_lock steady(renaming_);
  for (std::size_t choice = 0; choice < max_places; ++choice) {
    std::optional<std::string> path = hinted_path(id, choice);
    if (!path)
      continue;
    if (unique_fd found = open_deep(root_.get(), std::move(*path))) {
      if (object file(std::move(found)); id_of(file) == id)
        return file;
    } else if (errno != ENOENT && errno != ENOTDIR && errno != ELOOP && errno != EXDEV) {
      throw failure(status_of(errno)); // This does not show that the file has gone.
    }
  }
  return std::nullopt;
}

std::optional<object> export_tree::locate(file_id id) {
  for (std::uint64_t wanted = 0;;) {
    if (std::optional<object> file = follow_hints(id))
      return file;
    if (!await_survey(id, wanted))
      return follow_hints(id); // A survey may have ended since the last look.
  }
}

/// Returns false if no survey could find the file. `wanted` is 0 at first, and keeps one call from
/// waiting for more than the first survey that begins after it.
bool export_tree::await_survey(file_id missing, std::uint64_t& wanted) {
  std::unique_lock held(index_mutex_);
  if (wanted == 0)
    wanted = surveys_begun_ + 1;
  const auto known = index_.find(missing);
  const bool has_moved = known != index_.end() && known->second.survey >= surveys_ended_;
  require(surveys_ended_ < wanted || !survey_may_improve_, NFS3ERR_JUKEBOX);
  if (surveys_ended_ >= wanted || (surveys_ended_ != 0 && !has_moved && !survey_may_improve_))
    return false;

  if (surveys_begun_ == surveys_ended_) {
    survey_ = std::async(std::launch::async, [this] { survey_tree(); });
    ++surveys_begun_;
    survey_began_ = std::chrono::steady_clock::now();
    unsurveyed_ = {root_id_};
  }
  const std::shared_future<void> running = survey_;
  const auto deadline = survey_began_ + survey_patience;
  held.unlock();
  require(running.wait_until(deadline) == std::future_status::ready, NFS3ERR_JUKEBOX);
  return true;
}

void export_tree::survey_tree() {
  std::unique_lock held(index_mutex_);
  survey_has_gaps_ = survey_may_improve_ = false;
  while (!unsurveyed_.empty() && !closing_) {
    const file_id next = unsurveyed_.back();
    unsurveyed_.pop_back();
    held.unlock();
    survey_directory(next);
    held.lock();
  }
  surveys_ended_ = surveys_begun_;
  // One survey can miss a file that a local program moves meanwhile, so a hint is kept for two.
  // Files in a directory that cannot be listed are known by their hints alone.
  if (!survey_has_gaps_)
    std::erase_if(index_,
                  [&](const auto& entry) { return entry.second.survey + 2 <= surveys_ended_; });
}

void export_tree::survey_directory(file_id id) {
  const auto unless_it_fails = [this](const auto& step, bool leaves_gap) {
    try {
      step();
    } catch (const std::exception& thrown) {
      const auto* refusal = dynamic_cast<const failure*>(&thrown);
      const bool passes = refusal == nullptr || refusal->status == NFS3ERR_JUKEBOX;
      const std::scoped_lock held(index_mutex_);
      survey_has_gaps_ = survey_has_gaps_ || leaves_gap || passes;
      survey_may_improve_ = survey_may_improve_ || passes;
    }
  };
  unless_it_fails(
      [&] {
        const std::optional<object> directory = follow_hints(id);
        if (!directory)
          return;
        list_directory(directory->open(O_RDONLY).get(), [&](std::string_view name, auto, auto) {
          if (name != "." && name != "..")
            unless_it_fails([&] { (void)child(*directory, std::string(name)); }, false);
          return true;
        });
      },
      true);
}

} // namespace nfs3
