// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Both directions first copy to a hidden name beside the destination, so that a copy which fails
// harms nothing. If the destination is new, the hidden file is then renamed. A file that exists is
// overwritten from it instead: like cp, that keeps its owner, ACL, extended attributes and other
// links, most of which an NFSv3 client cannot even see.

#include "common/nfs/remote_path.hpp"

#include <sys/stat.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

namespace nfs3 {

struct copy_job {
  rpcrdma::context& context;
  session& server;
  rpcrdma::url remote;
  std::optional<std::uint16_t> mount_port;
  std::filesystem::path local;
  std::size_t budget; ///< The context's.
  std::size_t max_payload;
  std::size_t depth; ///< Calls in flight.
  bool in_place;     ///< A file that exists is overwritten at once, with no hidden copy.

  [[nodiscard]] remote_place find(const std::filesystem::path& path) const {
    return find_remote(server, remote, mount_port, path);
  }

  /// Buffers of one size, one for each call in flight.
  [[nodiscard]] std::vector<rpcrdma::buffer> make_buffers(std::uint32_t server_limit,
                                                          std::uint64_t file_size) const;

  /// The result of a system call on the local file, unless that failed.
  template <class T> T local_result(T result) const {
    if (result < 0) {
      const int number = errno;
      throw_if_interrupted();
      throw std::system_error(number, std::generic_category(), local);
    }
    return result;
  }
};

/// Each returns the line that sums the copy up, or throws.
std::string download(copy_job job);
std::string upload(copy_job job);

/// Whether this path, such as /dev/stdout, names the file, pipe or socket of standard output.
bool is_standard_output(const std::filesystem::path& path);

/// How far the overwriting of a file has come. The bytes past its old end go first, so a lack of
/// space shows while the old content is still there.
enum class damage : std::uint8_t {
  none,
  extended, ///< Cutting it back to its old size repairs it.
  mixed,    ///< Some of the old content is gone.
};
/// Tells the user that `file` is mixed, and where the whole copy is, unless that is empty.
void report_mixed(const std::string& file, const std::string& whole_copy);

std::string temporary_name();
std::runtime_error source_changed(const std::string& source);
/// As cp does, we refuse to make a file wherever such a link may point.
std::runtime_error dangling_link(const std::string& destination);
/// We may write the destination, but may not create the hidden file beside it.
std::runtime_error closed_directory(const std::string& destination);

} // namespace nfs3
