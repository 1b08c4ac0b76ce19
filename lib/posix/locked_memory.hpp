// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <sys/mman.h>
#include <sys/resource.h>

#include <cstddef>
#include <limits>

namespace rpcrdma::posix {

inline constexpr std::size_t unlimited = std::numeric_limits<std::size_t>::max();

/// The soft RLIMIT_MEMLOCK in bytes, or `unlimited`.
[[nodiscard]] inline std::size_t memlock_limit() noexcept {
  rlimit limit{};
  ::getrlimit(RLIMIT_MEMLOCK, &limit);
  return limit.rlim_cur < unlimited ? static_cast<std::size_t>(limit.rlim_cur) : unlimited;
}

/// Whether CAP_IPC_LOCK frees this thread from that limit. Root in a user namespace has the
/// capability but not its effect, so this asks the kernel for a locked mapping past the limit. No
/// page of it can be touched, so none is allocated.
[[nodiscard]] inline bool may_pass_memlock_limit() noexcept {
  const std::size_t limit = memlock_limit();
  if (limit == unlimited)
    return true;
  void* trial = ::mmap(nullptr, limit + 1, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_LOCKED, -1, 0);
  return trial != MAP_FAILED && ::munmap(trial, limit + 1) == 0;
}

} // namespace rpcrdma::posix
