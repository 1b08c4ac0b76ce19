// SPDX-License-Identifier: BSD-3-Clause
#include "common/nfs/xdr_writer.hpp"

#include <rpcrdma/wire.hpp>

#include <array>
#include <cstring>

namespace rpcrdma {

xdr_writer& xdr_writer::word(std::uint32_t value) {
  std::array<std::byte, 4> encoded{};
  wire::store32(encoded.data(), value);
  return raw(encoded);
}

xdr_writer& xdr_writer::words(std::initializer_list<std::uint32_t> values) {
  for (const std::uint32_t each : values)
    word(each);
  return *this;
}

xdr_writer& xdr_writer::hyper(std::uint64_t value) {
  return words({static_cast<std::uint32_t>(value >> 32U), static_cast<std::uint32_t>(value)});
}

xdr_writer& xdr_writer::raw(std::span<const std::byte> content) {
  if (content.empty())
    return *this;
  const std::size_t start = data.size();
  data.resize(start + content.size());
  std::memcpy(data.data() + start, content.data(), content.size());
  return *this;
}

xdr_writer& xdr_writer::opaque(std::span<const std::byte> content) {
  word(static_cast<std::uint32_t>(content.size())).raw(content);
  data.resize(data.size() + wire::padded(content.size()) - content.size());
  return *this;
}

} // namespace rpcrdma
