// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/server/file_system.hpp"

#include "posix/system_files.hpp"

#include <fmt/format.h>

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/utsname.h>

#include <cstring>
#include <optional>
#include <sstream>

namespace nfs3 {
namespace {

struct native_handle {
  std::uint64_t hash;
  /// The kernel made it up from the inode number, as the file system has no handles.
  bool is_generic;
};

std::optional<native_handle> native_handle_of(const object& file) {
  constexpr int identify_only = 0x200; // AT_HANDLE_FID, which overlayfs needs.
  constexpr int generic_type = 0x81;   // FILEID_INO64_GEN
  alignas(::file_handle) std::array<char, sizeof(::file_handle) + MAX_HANDLE_SZ> room{};
  auto* native = reinterpret_cast<::file_handle*>(room.data());
  for (const int flags : {AT_EMPTY_PATH, AT_EMPTY_PATH | identify_only}) {
    int mount = 0;
    native->handle_bytes = MAX_HANDLE_SZ;
    if (::name_to_handle_at(file.fd(), "", native, &mount, flags) != 0) {
      require(errno != ENOMEM, NFS3ERR_JUKEBOX);
      continue;
    }
    return native_handle{stable_hash({room.data() + sizeof *native, native->handle_bytes}),
                         flags != AT_EMPTY_PATH && native->handle_type == generic_type};
  }
  return std::nullopt;
}

std::uint64_t birth_of(const object& file) {
  struct statx more{};
  checked(::statx(file.fd(), "", AT_EMPTY_PATH, STATX_BTIME, &more));
  return (static_cast<std::uint64_t>(more.stx_btime.tv_sec) << 32U) | more.stx_btime.tv_nsec;
}

/// On overlayfs, that is the time of birth of the upper directory.
std::uint64_t birth_of_mount_root(const object& directory) {
  struct statx more{};
  checked(::statx(directory.fd(), "", AT_EMPTY_PATH, 0, &more));
  if ((more.stx_attributes & STATX_ATTR_MOUNT_ROOT) != 0)
    return birth_of(directory);
  rpcrdma::posix::descriptor above(::openat(directory.fd(), "..", O_PATH | O_CLOEXEC));
  if (!above)
    return 0;
  const object parent(std::move(above));
  return parent.status().st_ino == directory.status().st_ino ? 0 : birth_of_mount_root(parent);
}

/// Linux 6.6 gave tmpfs offsets that stay with their entries.
bool has_stable_tmpfs_offsets() {
  utsname system{};
  ::uname(&system);
  return ::strverscmp(system.release, "6.6") >= 0;
}

/// A copy keeps the inode number of its original. But before Linux 6.8 a mapping of the file shows
/// the number in the upper layer, so the two differ. A directory in several layers has one link.
bool is_copied_up(const object& file) {
  if (!file.is(S_IFREG))
    return file.is(S_IFDIR) && file.status().st_nlink == 1;
  void* mapping =
      ::mmap(nullptr, 1, PROT_NONE, MAP_PRIVATE, file.open(O_RDONLY, rights::of_server).get(), 0);
  if (mapping == MAP_FAILED)
    throw failure(errno == ENOMEM ? NFS3ERR_JUKEBOX : NFS3ERR_STALE);
  const std::string start = fmt::format("{:08x}-", reinterpret_cast<std::uintptr_t>(mapping));
  ino_t inode = file.status().st_ino;
  for (const std::string& line : rpcrdma::posix::lines_of("/proc/self/maps"))
    if (std::string skipped; line.starts_with(start))
      std::istringstream(line) >> skipped >> skipped >> skipped >> skipped >> inode;
  ::munmap(mapping, 1);
  return inode != file.status().st_ino;
}

} // namespace

file_system::file_system(const object& root) : root_device_(root.status().st_dev) {
  struct statfs volume{};
  checked(::fstatfs(root.fd(), &volume));
  type_ = volume.f_type;
  const std::optional<native_handle> native = native_handle_of(root);
  goes_by_birth_ = !native || (native->is_generic && is_overlay());
  upper_birth_ = is_overlay() ? birth_of_mount_root(root) : 0;
  has_stable_offsets_ = !is_overlay() && (!is_in_memory() || has_stable_tmpfs_offsets());
}

handle_fields file_system::identify(const object& file) const {
  const struct stat& status = file.status();
  const bool is_apart = status.st_dev != root_device_;
  if (const auto native = goes_by_birth_ ? std::nullopt : native_handle_of(file))
    return {is_apart ? handle_fields::other_volume : 0, status.st_ino, native->hash};
  return {is_apart ? status.st_dev : 0, status.st_ino, birth_of(file)};
}

bool file_system::may_have_had(const object& file, std::uint64_t generation) const {
  if (!goes_by_birth_ || !is_overlay())
    return false;
  // A lower layer never changes, so no other file can take the inode number of one that is in it.
  // What was born before the upper directory is in a lower layer.
  const std::optional<native_handle> as_in_version_0_1 = native_handle_of(file);
  return generation < upper_birth_ ||
         (as_in_version_0_1 && as_in_version_0_1->hash == generation) || is_copied_up(file);
}

bool file_system::is_in_memory() const noexcept { return type_ == TMPFS_MAGIC; }

bool file_system::is_overlay() const noexcept { return type_ == OVERLAYFS_SUPER_MAGIC; }

bool file_system::lists_file_numbers() const noexcept {
  return type_ != BTRFS_SUPER_MAGIC && !is_overlay();
}

} // namespace nfs3
