// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One URL of `rpcrdma-bench nfs`: the place that it names, and the files that are measured there.

#include "nfs/connection.hpp"

#include <random>
#include <vector>

namespace rpcrdma::bench {

/// The file of one thread. Its position lasts from round to round, so that rounds which are too
/// short for the whole file do not all stay at its start.
struct lane_file {
  file_handle handle;
  std::uint64_t size = 0;
  std::uint64_t shift = 0; ///< Added to the offset of the content, so that the files differ.
  std::uint64_t position = 0;
  std::mt19937_64 random;
};

class nfs_target {
public:
  /// Finds the URL's directory, or else `file`, whose path starts there. It changes nothing.
  nfs_target(context& owner, const url& address, std::optional<std::uint16_t> mount_port,
             const connection_options& transport, std::uint32_t version, const std::string& file);
  nfs_target(const nfs_target&) = delete;
  nfs_target& operator=(const nfs_target&) = delete;
  ~nfs_target() { remove_files(); }

  /// Gives each thread a file of its own, in a new directory. `budget` is the context's memory.
  void make_files(unsigned threads, std::uint64_t size, std::size_t budget);
  /// Has all threads read the file that was found, each from its own place.
  void share_file(unsigned threads);
  /// Removes what `make_files` made. If it cannot, it says where that is, and returns false.
  bool remove_files();

  /// Runs `work`, and gives an NFS error that it throws its name and likely cause.
  void explaining(const std::string& doing, const std::function<void()>& work) const;

  nfs_server server;
  remote_object found;
  transfer_limits limits{};
  std::string device;
  std::string note; ///< What the user should know of the place that was found, if anything.
  std::vector<lane_file> files;

private:
  remote_object find_below_root(nfs_connection& link, const std::filesystem::path& path);
  void fill(nfs_connection& link, const lane_file& file, std::span<const buffer> rooms);

  context& context_;
  engine engine_;
  /// A name counts from before the call that makes it, since that call's reply may be lost.
  std::string directory_name_;
  unsigned files_named_ = 0;
  file_handle directory_;
};

} // namespace rpcrdma::bench
