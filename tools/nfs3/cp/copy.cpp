// SPDX-License-Identifier: BSD-3-Clause
#include "nfs3/cp/copy.hpp"

#include "common/console.hpp"
#include "common/nfs/transfer_size.hpp"

#include <fmt/format.h>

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

void report_mixed(const std::string& file, const std::string& whole_copy) {
  rpcrdma::cli::say(file + " is partly overwritten" +
                    (whole_copy.empty() ? "" : "; the whole copy is in " + whole_copy));
}

std::string temporary_name() {
  std::random_device source;
  return fmt::format(".nfs3_cp.{:08x}{:08x}", source(), source());
}

std::runtime_error source_changed(const std::string& source) {
  return std::runtime_error(source + ": the file changed during the copy");
}

std::runtime_error dangling_link(const std::string& destination) {
  return std::runtime_error(destination + ": a symbolic link to a file that does not exist");
}

std::runtime_error closed_directory(const std::string& destination) {
  return std::runtime_error(destination +
                            ": no hidden copy may be created in its directory; --in-place needs "
                            "none, but then a failure leaves the file partly overwritten");
}

} // namespace nfs3
