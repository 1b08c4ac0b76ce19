// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Both directions write to a hidden name beside the destination, and rename that once it is whole.

#include "cp/session.hpp"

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

  /// Buffers of one size, one for each call in flight.
  [[nodiscard]] std::vector<rpcrdma::buffer> make_buffers(std::uint32_t server_limit,
                                                          std::uint64_t file_size) const;
  /// What the path of `address` names, if its last name exists.
  [[nodiscard]] std::optional<remote_file> find(const rpcrdma::url& address) const;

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
std::string upload(const copy_job& job);

std::string temporary_name();
/// What cp gives a new file: the source's permissions, less the umask.
mode_t mode_for_copy(mode_t source);

} // namespace nfs3
