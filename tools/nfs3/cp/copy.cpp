// SPDX-License-Identifier: BSD-3-Clause
#include "cp/copy.hpp"

#include "protocol/transfer_size.hpp"

#include <fmt/core.h>

#include <random>

namespace nfs3 {

std::vector<rpcrdma::buffer> copy_job::make_buffers(std::uint32_t server_limit,
                                                    std::uint64_t file_size) const {
  // Receives need room too, and a buffer counts twice while a call has it registered as a region.
  const std::size_t share = budget / 4;
  const std::size_t size = std::min(transfer_size(share, max_payload), server_limit);
  const std::size_t count = std::min({depth, std::max<std::size_t>(share / size, 1),
                                      static_cast<std::size_t>(file_size / size) + 1});
  std::vector<rpcrdma::buffer> buffers(count);
  for (rpcrdma::buffer& each : buffers)
    each = context.allocate(size);
  return buffers;
}

std::optional<remote_file> copy_job::find(const rpcrdma::url& address) const {
  const mount_point mounted = mount_above(address, mount_port);
  std::optional<remote_file> at = remote_file{mounted.root, server.attributes_of(mounted.root)};
  for (const std::string& name : mounted.below) {
    if (!at)
      throw status_error(server.name(), NFS3ERR_NOENT);
    at = server.lookup(at->handle, name);
  }
  if (at && at->attributes.type != NF3DIR && address.path.ends_with('/'))
    throw status_error(server.name(), NFS3ERR_NOTDIR);
  return at;
}

std::string temporary_name() {
  std::random_device source;
  return fmt::format(".nfs3_cp.{:08x}{:08x}", source(), source());
}

mode_t mode_for_copy(mode_t source) {
  const mode_t mask = ::umask(0);
  ::umask(mask);
  return source & ACCESSPERMS & ~mask;
}

} // namespace nfs3
