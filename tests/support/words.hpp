// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Wire bytes written out by hand, as the RFCs lay them out, so that no test trusts our encoder.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace rpcrdma::test {

using byte_string = std::vector<std::byte>;
using word_string = std::vector<std::uint32_t>;

inline byte_string from_words(const word_string& words) {
  byte_string octets;
  for (const std::uint32_t word : words)
    for (const unsigned shift : {24U, 16U, 8U, 0U})
      octets.push_back(static_cast<std::byte>(word >> shift));
  return octets;
}

inline word_string to_words(std::span<const std::byte> octets) {
  word_string words(octets.size() / 4);
  for (std::size_t index = 0; index < 4 * words.size(); ++index)
    words[index / 4] = (words[index / 4] << 8U) | std::to_integer<std::uint32_t>(octets[index]);
  return words;
}

/// Joins byte strings, or word strings.
template <class T, class... More> std::vector<T> join(std::vector<T> first, const More&... more) {
  (first.insert(first.end(), more.begin(), more.end()), ...);
  return first;
}

/// Bytes that differ with their position and the seed, and are never 0.
inline byte_string patterned(std::size_t size, std::size_t seed = 0) {
  byte_string octets(size);
  std::byte* to = octets.data();
  for (std::size_t index = 0; index < size; ++index)
    to[index] = static_cast<std::byte>(1 + ((index + (index / 251) + (17 * seed)) % 255));
  return octets;
}

} // namespace rpcrdma::test
