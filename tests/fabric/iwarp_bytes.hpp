// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// iWARP frames spelled out from the figures of RFC 5040, 5041, 5044 and 6581, with no help from the
// codec under test.

#include "support/fabric_fixture.hpp"

#include <fmt/format.h>

#include <string>
#include <string_view>

namespace rpcrdma::test {

/// Pairs of hex digits. Spaces are ignored.
inline byte_string from_hex(std::string text) {
  std::erase(text, ' ');
  byte_string result;
  for (std::size_t at = 0; at < text.size(); at += 2)
    result.push_back(static_cast<std::byte>(std::stoul(text.substr(at, 2), nullptr, 16)));
  return result;
}

inline std::string to_hex(std::span<const std::byte> data) {
  std::string text;
  for (const std::byte each : data)
    text += fmt::format("{:02x}", static_cast<unsigned>(each));
  return text;
}

inline byte_string joined(std::initializer_list<byte_string> parts) {
  byte_string result;
  for (const byte_string& part : parts)
    result.insert(result.end(), part.begin(), part.end());
  return result;
}

inline byte_string from_text(std::string_view text) {
  const auto data = std::as_bytes(std::span(text));
  return {data.begin(), data.end()};
}

inline byte_string mpa_request(const std::string& rest) {
  return joined({from_text("MPA ID Req Frame"), from_hex(rest)});
}
inline byte_string mpa_reply(const std::string& rest) {
  return joined({from_text("MPA ID Rep Frame"), from_hex(rest)});
}

/// An FPDU around a ULPDU, with its CRC taken bit by bit.
inline byte_string framed(const std::string& ulpdu_hex, const byte_string& payload = {},
                          bool with_crc = true) {
  const byte_string ulpdu = joined({from_hex(ulpdu_hex), payload});
  byte_string frame = joined({from_hex(fmt::format("{:04x}", ulpdu.size())), ulpdu});
  frame.resize(wire::padded(frame.size()));
  std::uint32_t crc = 0xffffffff;
  for (std::size_t at = 0; with_crc && at < frame.size(); ++at) {
    crc ^= static_cast<std::uint32_t>(frame[at]);
    for (int bit = 0; bit < 8; ++bit)
      crc = (crc >> 1U) ^ ((crc & 1U) != 0 ? 0x82f63b78U : 0U);
  }
  for (unsigned shift = 0; shift < 32; shift += 8)
    frame.push_back(static_cast<std::byte>(~crc >> shift));
  return frame;
}

inline std::string key_hex(wire::remote_key key) {
  return fmt::format("{:08x}", static_cast<std::uint32_t>(key));
}

/// The ULPDU headers. `control` is the DDP byte and the RDMAP byte.
inline std::string send_header(std::uint32_t msn, const std::string& control = "4143",
                               std::uint32_t offset = 0, wire::remote_key invalidate = {}) {
  return fmt::format("{} {} 00000000 {:08x} {:08x}", control, key_hex(invalidate), msn, offset);
}
inline std::string tagged_header(const std::string& control, wire::remote_key key,
                                 std::uint64_t offset) {
  return fmt::format("{} {} {:016x}", control, key_hex(key), offset);
}
/// Its sink is STag 0x77, at offset 0x500.
inline std::string read_request_ulpdu(std::uint32_t msn, wire::segment source) {
  return fmt::format("4141 00000000 00000001 {:08x} 00000000 00000077 0000000000000500 "
                     "{:08x} {} {:016x}",
                     msn, source.length, key_hex(source.handle), source.offset);
}

} // namespace rpcrdma::test
