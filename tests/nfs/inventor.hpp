// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "sample.hpp"

#include <cstdint>
#include <optional>
#include <random>
#include <vector>

namespace nfs_test {

/// Makes up legal calls and replies with rpcgen's code, which shares nothing with the binding.
///
/// A value comes from decoding a stream of dice throws, and its bytes from encoding that value.
/// The call is then changed to ask for just what the reply holds.
class inventor {
public:
  explicit inventor(std::uint32_t seed) : random_(seed) {}

  /// The numbers of a version's procedures or, for version 4, its operations.
  static std::vector<std::uint32_t> numbers(std::uint32_t version);

  sample any(std::uint32_t version, std::uint32_t number);
  sample any_compound();
  /// Replies in which everything is at its limit, for each status and each arm. One is the longest.
  std::vector<sample> extremes(std::uint32_t version, std::uint32_t number);
  /// A GETATTR of one attribute at its longest. Empty if it has no bound.
  std::optional<sample> longest_attribute(std::uint32_t number);

private:
  std::mt19937 random_;
};

} // namespace nfs_test
