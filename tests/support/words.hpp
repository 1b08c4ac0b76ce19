// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Wire bytes written out by hand, as the RFCs lay them out, so that no test trusts our encoder.

#include <cstddef>
#include <cstdint>
#include <cstring>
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

/// Bytes that differ from seed to seed, have no short period, and are never 0.
inline byte_string patterned(std::size_t size, std::size_t seed = 0) {
  byte_string octets(size);
  std::byte* to = octets.data();
  std::uint64_t state = seed;
  for (std::size_t at = 0; at < size; at += sizeof state) {
    state = ((state ^ (state >> 29U)) * 6364136223846793005U) + 1442695040888963407U;
    const std::uint64_t odd = state | 0x0101010101010101U;
    std::memcpy(to + at, &odd, size - at < sizeof odd ? size - at : sizeof odd);
  }
  return octets;
}

} // namespace rpcrdma::test
