// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Writes XDR by hand (RFC 4506), for messages that no generated routine covers.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <vector>

namespace rpcrdma {

class xdr_writer {
public:
  xdr_writer& word(std::uint32_t value);
  xdr_writer& words(std::initializer_list<std::uint32_t> values);
  xdr_writer& hyper(std::uint64_t value);
  /// Bytes as they are, with no length and no round-up.
  xdr_writer& raw(std::span<const std::byte> content);
  /// A length, the bytes, and their round-up.
  xdr_writer& opaque(std::span<const std::byte> content);
  xdr_writer& string(std::string_view text) { return opaque(std::as_bytes(std::span(text))); }

  std::vector<std::byte> data;
};

} // namespace rpcrdma
