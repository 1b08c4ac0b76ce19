// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The scratch directory, and the NFSv3 calls (RFC 1813) that cases make in it.
//
// Whatever is not under test goes inline in less than 1024 bytes. So a fault in one kind of chunk
// can neither hide itself nor fail the cases of another kind.

#include "conform/server/requester.hpp"

namespace rpcrdma::conform::server_mode {

struct scratch_file {
  std::string name;
  bytes handle;
};

class scratch {
public:
  static constexpr std::size_t sample_size = 8191;
  /// What `sample` holds, and where `symlink` points.
  [[nodiscard]] static bytes sample_bytes(std::size_t offset, std::size_t count);
  [[nodiscard]] static bytes link_text(std::size_t size = 301);

  explicit scratch(server_under_test& server) : server_(&server) {}
  /// Throws with the cause. Call `remove` even then.
  void make();
  /// Removes the directory with all that is in it. Throws with the cause.
  void remove();
  [[nodiscard]] std::string path() const;

  [[nodiscard]] std::string new_name();
  [[nodiscard]] scratch_file create(requester& via);
  /// Empty if the name does not exist.
  [[nodiscard]] bytes look_up(requester& via, const std::string& name);

  [[nodiscard]] rpc_call create_call(const std::string& name); ///< The name is its item.
  [[nodiscard]] rpc_call symlink_call(const std::string& name, byte_view text);
  [[nodiscard]] rpc_call write_call(byte_view file, std::size_t offset, byte_view content);
  [[nodiscard]] rpc_call read_call(byte_view file, std::size_t offset, std::size_t count);
  [[nodiscard]] rpc_call readlink_call(byte_view file);
  [[nodiscard]] rpc_call readdir_call();

  /// Reads it back inline, and fails the case unless it is so.
  void require_content(requester& via, byte_view file, byte_view expected);
  void require_link(requester& via, const std::string& name, byte_view expected);

  bytes directory;
  scratch_file sample;
  scratch_file symlink;
  std::size_t largest_transfer = 0;

private:
  [[nodiscard]] rpc_call name_call(std::uint32_t procedure, byte_view parent,
                                   const std::string& name);
  [[nodiscard]] bytes look_up(requester& via, byte_view parent, const std::string& name);
  [[nodiscard]] std::vector<std::string> list(requester& via);
  /// Tries again while the server answers NFS3ERR_JUKEBOX.
  void unlink(requester& via, std::uint32_t procedure, byte_view parent, const std::string& name);

  server_under_test* server_;
  bytes root_;
  bool may_exist_ = false;
};

// Each reads NFSv3 results, and fails the case unless they are a success with this content.
void require_nfs3_ok(answer& got, std::string_view procedure);
void require_written(answer& got, std::size_t count);
void require_read(answer& got, byte_view expected, std::optional<std::size_t> index);
void require_readlink(answer& got, byte_view expected, std::optional<std::size_t> index);

} // namespace rpcrdma::conform::server_mode
