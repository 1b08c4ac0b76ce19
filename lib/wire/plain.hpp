// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The commonest headers, known at a glance. Whatever is not one of them takes the full decoder.

#include <rpcrdma/wire.hpp>

#include <array>
#include <cstddef>
#include <cstring>
#include <span>

namespace rpcrdma::wire {

inline bool are_four_zero_words(const std::byte* from) noexcept {
  std::array<std::uint64_t, 2> halves{};
  std::memcpy(halves.data(), from, sizeof halves);
  return (halves[0] | halves[1]) == 0;
}

/// An RDMA_MSG of version 1 whose three lists are empty: its last four header words are zero.
inline bool is_plain_message(std::span<const std::byte> bytes) noexcept {
  return bytes.size() >= min_header_size && load32(bytes.data() + 4) == protocol_version &&
         are_four_zero_words(bytes.data() + 12);
}

inline header load_plain_header(std::span<const std::byte> bytes) noexcept {
  header loaded;
  loaded.xid = load32(bytes.data());
  loaded.version = protocol_version;
  loaded.credits = load32(bytes.data() + 8);
  loaded.size = min_header_size;
  return loaded;
}

/// Writes the header of such a message, and returns where its RPC message goes.
inline std::byte* store_plain_header(std::byte* to, std::uint32_t xid,
                                     std::uint32_t credits) noexcept {
  std::memset(store32(store32(store32(to, xid), protocol_version), credits), 0, 16);
  return to + min_header_size;
}

inline constexpr std::size_t shortest_call = 40;

/// An RPC call in whole words, and long enough to have a header.
inline bool is_whole_call(std::span<const std::byte> bytes) noexcept {
  return bytes.size() >= shortest_call && bytes.size() % 4 == 0 &&
         direction{load32(bytes.data() + 4)} == direction::call;
}

/// An RPC reply in whole words that says SUCCESS, with an empty AUTH_NONE verifier: its last four
/// header words are zero too.
inline bool is_plain_success(std::span<const std::byte> bytes) noexcept {
  return bytes.size() >= 24 && bytes.size() % 4 == 0 &&
         direction{load32(bytes.data() + 4)} == direction::reply &&
         are_four_zero_words(bytes.data() + 8);
}

} // namespace rpcrdma::wire
