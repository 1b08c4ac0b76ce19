// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace rpcrdma::test {

/// A steady stream of calls, and what one of them costs, both ends together.
struct workload {
  std::string_view name;
  /// A scheme that runs on real loopback sockets, or none for `rdma://` on a mock device.
  std::string_view socket_scheme{};
  std::size_t depth = 1;
  std::size_t argument_size = 0; ///< Goes in a Read chunk, as a WRITE's data does.
  std::size_t result_size = 0;   ///< Comes in a Write chunk, as a READ's data does.
  bool wasteful = false;         ///< Its handler allocates and locks.

  /// As last measured, with GCC 12 on x86-64. Lower them when a change gains; the suite prints the
  /// figures with `test_counts '[print]'`.
  double instructions = 0;
  double atomic_instructions = 0;
  double mlx5_instructions = 0; ///< What posting and polling add, with rdma-core 44.

  [[nodiscard]] constexpr bool runs_on_mlx5() const noexcept {
    return socket_scheme.empty() && !wasteful;
  }
};

inline constexpr std::size_t calls_per_count = 1024;
/// How steady_calls ends if it is asked for libmlx5, and libibverbs finds none.
inline constexpr int status_without_provider = 77;

inline constexpr std::array workloads{
    workload{.name = "null-1",
             .instructions = 2551,
             .atomic_instructions = 0,
             .mlx5_instructions = 1587},
    workload{.name = "null-64",
             .depth = 64,
             .instructions = 1715,
             .atomic_instructions = 0,
             .mlx5_instructions = 839},
    workload{.name = "read-8",
             .depth = 8,
             .result_size = 8192,
             .instructions = 5869,
             .atomic_instructions = 23.4,
             .mlx5_instructions = 1357},
    workload{.name = "read-1",
             .result_size = 65536,
             .instructions = 6620,
             .atomic_instructions = 26,
             .mlx5_instructions = 1921},
    workload{.name = "write-8",
             .depth = 8,
             .argument_size = 8192,
             .instructions = 5665,
             .atomic_instructions = 21.4,
             .mlx5_instructions = 1499},
    workload{.name = "iwarp-64", .socket_scheme = "iwarp", .depth = 64, .instructions = 1444},
    workload{.name = "iwarp-read",
             .socket_scheme = "iwarp",
             .depth = 8,
             .result_size = 8192,
             .instructions = 7377,
             .atomic_instructions = 15.4},
    workload{.name = "tcp-64", .socket_scheme = "tcp", .depth = 64, .instructions = 1126},
    workload{.name = "wasteful", .wasteful = true},
};

} // namespace rpcrdma::test
