// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the benchmark's files hold: pseudo-random bytes that repeat only after a prime number of
// them, so that data from the wrong offset differs. Every byte may be XORed with a mask.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace rpcrdma::bench {

void write_content(std::span<std::byte> to, std::uint64_t offset, std::byte mask = {});
/// The index of the first byte that is not as `write_content` would have it.
[[nodiscard]] std::optional<std::size_t> find_wrong_byte(std::span<const std::byte> data,
                                                         std::uint64_t offset, std::byte mask = {});

} // namespace rpcrdma::bench
