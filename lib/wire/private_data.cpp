// SPDX-License-Identifier: BSD-3-Clause

// Connection private data: RFC 8797, sections 4 and 5.

#include <rpcrdma/wire.hpp>

#include <algorithm>

namespace rpcrdma::wire {
namespace {

constexpr std::uint32_t format_identifier = 0xf6ab0e18;
constexpr std::byte format_version{1};
constexpr std::byte remote_invalidation_bit{0x01};

std::byte encode_buffer_size(std::size_t bytes) noexcept {
  return static_cast<std::byte>(std::clamp<std::size_t>(bytes / 1024, 1, 256) - 1);
}

std::size_t decode_buffer_size(std::byte code) noexcept {
  return (std::to_integer<std::size_t>(code) + 1) * 1024;
}

} // namespace

private_data_bytes encode(const private_data& fields) noexcept {
  private_data_bytes out{};
  store32(out.data(), format_identifier);
  out[4] = format_version;
  out[5] = fields.remote_invalidation ? remote_invalidation_bit : std::byte{0};
  out[6] = encode_buffer_size(fields.send_size);
  out[7] = encode_buffer_size(fields.receive_size);
  return out;
}

std::optional<private_data> find_private_data(std::span<const std::byte> bytes) noexcept {
  for (; bytes.size() >= sizeof(private_data_bytes); bytes = bytes.subspan(1))
    if (load32(bytes.data()) == format_identifier && bytes[4] == format_version)
      return private_data{
          .remote_invalidation = (bytes[5] & remote_invalidation_bit) != std::byte{0},
          .send_size = decode_buffer_size(bytes[6]),
          .receive_size = decode_buffer_size(bytes[7]),
      };
  return std::nullopt;
}

} // namespace rpcrdma::wire
