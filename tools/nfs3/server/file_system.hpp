// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// How the exported file system tells its files apart.
//
// Most have handles of their own, and a hash of that handle is the file's generation. Where there
// are none, the time of birth has to do. That is a poor one on overlayfs, which has no handles
// before Linux 6.6 or in a user namespace: the first write to a file of a lower layer copies it up,
// and the copy is born then.

#include "nfs3/server/object.hpp"

#include <compare>
#include <cstdint>

namespace nfs3 {

/// What stays the same for as long as a file exists, and differs between files that exist at once.
struct file_id {
  std::uint64_t inode = 0;
  std::uint64_t qualifier = 0;
  auto operator<=>(const file_id&) const = default;
};

class file_system {
public:
  explicit file_system(const object& root);

  /// The handle that this file has by itself.
  [[nodiscard]] handle_fields identify(const object& file) const;
  [[nodiscard]] file_id id_of(const handle_fields& handle) const noexcept {
    return {handle.inode, goes_by_birth_ ? handle.volume : handle.generation};
  }
  /// Whether `file` may once have had this other generation, and is still the same file.
  [[nodiscard]] bool may_have_had(const object& file, std::uint64_t generation) const;

  /// It is tmpfs, where there is no disk to wait for.
  [[nodiscard]] bool is_in_memory() const noexcept;
  [[nodiscard]] bool is_overlay() const noexcept;
  /// The inode numbers in a directory's entries are the file IDs.
  [[nodiscard]] bool lists_file_numbers() const noexcept;
  /// An offset in a directory goes on meaning the same entry when others come and go.
  [[nodiscard]] bool has_stable_offsets() const noexcept { return has_stable_offsets_; }

private:
  long type_ = 0;
  dev_t root_device_;
  std::uint64_t upper_birth_ = 0;
  bool has_stable_offsets_ = true;
  bool goes_by_birth_ = false;
};

} // namespace nfs3
