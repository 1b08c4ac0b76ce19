// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What this process holds, as the allocator and the kernel count it.

#include <rpcrdma/context.hpp>

#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace rpcrdma::test {

/// A sanitizer has its own allocator and its own leak check, so the census leaves memory at 0.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool counts_memory = false;
#else
inline constexpr bool counts_memory = true;
#endif

/// It owns no memory, so keeping one does not show in the next.
struct census {
  std::int64_t heap = 0;     ///< Bytes from malloc.
  std::int64_t mapped = 0;   ///< Bytes of address space, apart from the pools.
  std::int64_t resident = 0; ///< Bytes, the pools included.
  std::int64_t buffers = 0;  ///< Bytes of the pools that are in use.
  std::int64_t descriptors = 0;
  // From `rdma resource`, for the whole machine. A window that leaks keeps its domain.
  std::int64_t pd = 0;
  std::int64_t cq = 0;
  std::int64_t qp = 0;
  std::int64_t cm_id = 0;
  std::int64_t mr = 0;
  std::int64_t ctx = 0;

  [[nodiscard]] static census take(std::initializer_list<const context*> pools, bool on_device);
  [[nodiscard]] std::string to_string() const;
};

/// Names each figure whose lowest value in `late` passes its highest in `early` by more than
/// `allowed`. Empty if there is none.
[[nodiscard]] std::string growth(std::span<const census> early, std::span<const census> late,
                                 const census& allowed);
[[nodiscard]] inline std::string growth(const census& early, const census& late,
                                        const census& allowed) {
  return growth({&early, 1}, {&late, 1}, allowed);
}

/// Names each figure of memory that rose more than `allowed` times in `run`, and never came back
/// down. That tells a leak of a few bytes from a cache, which soon stops. Empty if there is none.
[[nodiscard]] std::string repeated_growth(std::span<const census> run, int allowed);

} // namespace rpcrdma::test
