// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/rpcrdma.hpp>

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

namespace nfs3 {

/// How much memory a context can use for this address: see `context_options::memory`.
inline std::size_t memory_budget(const rpcrdma::context_options& options,
                                 const rpcrdma::url& address) {
  std::size_t budget = options.memory != 0 ? options.memory : std::size_t{256} << 20U;
  rlimit locked{};
  if (address.scheme == rpcrdma::scheme::rdma && (options.memory == 0 || ::geteuid() != 0) &&
      ::getrlimit(RLIMIT_MEMLOCK, &locked) == 0)
    budget = std::min<std::size_t>(budget, locked.rlim_cur);
  return budget;
}

/// The longest READ or WRITE, such that several fit in the budget at once.
inline std::uint32_t transfer_size(std::size_t budget, std::size_t max_payload) {
  return static_cast<std::uint32_t>(
      std::bit_floor(std::min(max_payload, std::max<std::size_t>(budget / 8, 1024))));
}

} // namespace nfs3
