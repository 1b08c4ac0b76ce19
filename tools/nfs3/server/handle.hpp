// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What a file handle holds. Clients keep handles across restarts and upgrades, so this is a stored
// format: the word 0x52524401, and then the three fields below, each of 64 bits in network order.

#include <nfs3.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace nfs3 {

/// FNV-1a, which no build or run changes.
constexpr std::uint64_t stable_hash(std::string_view bytes) noexcept {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes)
    hash = (hash ^ static_cast<unsigned char>(byte)) * 0x100000001b3;
  return hash;
}

struct handle_bytes {
  std::array<char, 28> bytes{};
  /// Points into this object.
  nfs_fh3 view() noexcept { return {{static_cast<u_int>(bytes.size()), bytes.data()}}; }
};

struct handle_fields {
  /// Stands for any device but that of the export's root, such as a Btrfs subvolume. The number of
  /// such a device changes at each mount, and the generation tells its files apart without it.
  static constexpr std::uint64_t other_volume = ~std::uint64_t{0};

  /// 0 on the root's device. Otherwise `other_volume`, or the device's number: version 0.1 always
  /// gave that, and it is still given where the generation is only a time of birth.
  std::uint64_t volume = 0;
  std::uint64_t inode = 0;
  /// Tells the file from earlier ones with its inode number.
  std::uint64_t generation = 0;

  /// Fails with BADHANDLE.
  static handle_fields parse(const nfs_fh3& handle);
  [[nodiscard]] handle_bytes encode() const noexcept;
  /// The file ID in the attributes. It follows from the handle, since a client gives up on a handle
  /// whose file ID changes. Each subvolume numbers its inodes from 256, so theirs would repeat.
  [[nodiscard]] fileid3 file_number() const noexcept {
    return volume == other_volume ? (generation + inode) | (fileid3{1} << 62U) : inode;
  }
  bool operator==(const handle_fields&) const = default;
};

} // namespace nfs3
