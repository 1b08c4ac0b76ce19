// SPDX-License-Identifier: BSD-3-Clause
#include "conform/xdr.hpp"

#include "conform/case.hpp"

#include <rpcrdma/wire.hpp>

#include <fmt/format.h>

namespace rpcrdma::conform {

bytes to_bytes(std::string_view text) {
  const byte_view view = std::as_bytes(std::span(text));
  return {view.begin(), view.end()};
}

std::string to_text(byte_view data) {
  return {reinterpret_cast<const char*>(data.data()), data.size()};
}

bytes test_pattern(std::size_t size, std::uint32_t seed) {
  bytes result(size);
  std::uint64_t state = seed;
  for (std::byte& each : result) {
    state = state * 6364136223846793005U + 1442695040888963407U;
    each = static_cast<std::byte>(1 + (state >> 40U) % 255);
  }
  return result;
}

byte_view xdr_reader::raw(std::size_t size) {
  if (size > rest().size())
    fail(fmt::format("{} more bytes at offset {} of the {}", size, position_, what_),
         fmt::format("it ends after {} bytes", data_.size()));
  position_ += size;
  return data_.subspan(position_ - size, size);
}

std::uint32_t xdr_reader::word() { return wire::load32(raw(4).data()); }

std::uint64_t xdr_reader::hyper() { return wire::load64(raw(8).data()); }

bytes xdr_reader::opaque() {
  const std::size_t size = word();
  const byte_view content = raw(wire::padded(size)).first(size);
  return {content.begin(), content.end()};
}

} // namespace rpcrdma::conform
