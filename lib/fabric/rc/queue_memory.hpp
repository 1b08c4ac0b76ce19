// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The locked memory behind queues. An adapter's provider allocates them in the process, and the
// kernel pins them against RLIMIT_MEMLOCK. Verbs does not tell their size, so these are libmlx5's
// sizes, whose entries are the largest. tests/mlx5 holds them against that provider.

#include "fabric/rc/adapter.hpp"

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace rpcrdma::fabric::rc {

/// What a connection asks for while locked memory is plentiful.
inline constexpr std::uint32_t usual_send_depth = 128;
inline constexpr std::uint32_t usual_completions = 1023;

[[nodiscard]] std::size_t queue_pair_bytes(const queue_shape& shape) noexcept;
[[nodiscard]] std::size_t completion_queue_bytes(std::uint32_t entries) noexcept;

/// The most that a new queue should pin, so that later connections find room too.
[[nodiscard]] std::size_t fair_queue_bytes(const detail::memory& budget,
                                           const capabilities& device) noexcept;

/// Charges the budget for a queue of `bytes`, and has `create` make it, which returns an errno.
/// `what` reads like "a queue pair". Throws `exception`, which names the limit and the need.
[[nodiscard]] detail::pin_charge create_queue(detail::memory& budget, const capabilities& device,
                                              std::string_view what, std::size_t bytes,
                                              const std::function<int()>& create);

} // namespace rpcrdma::fabric::rc
