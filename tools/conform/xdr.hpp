// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// XDR by hand (RFC 4506), for messages that no generated routine would write.

#include "common/nfs/xdr_writer.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace rpcrdma::conform {

using bytes = std::vector<std::byte>;
using byte_view = std::span<const std::byte>;

[[nodiscard]] bytes to_bytes(std::string_view text);
[[nodiscard]] std::string to_text(byte_view data);
/// Bytes that differ from seed to seed, have no short period, and are never 0.
[[nodiscard]] bytes test_pattern(std::size_t size, std::uint32_t seed);

using rpcrdma::xdr_writer;

/// Reading past the end fails the case.
class xdr_reader {
public:
  /// `what` names the message in that failure.
  explicit xdr_reader(byte_view data, std::string what = "message")
      : data_(data), what_(std::move(what)) {}

  std::uint32_t word();
  std::uint64_t hyper();
  byte_view raw(std::size_t size);
  bytes opaque();
  std::string string() { return to_text(opaque()); }

  [[nodiscard]] std::size_t position() const noexcept { return position_; }
  [[nodiscard]] byte_view rest() const noexcept { return data_.subspan(position_); }

private:
  byte_view data_;
  std::string what_;
  std::size_t position_ = 0;
};

} // namespace rpcrdma::conform
