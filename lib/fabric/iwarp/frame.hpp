// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// FPDUs: MPA framing without markers (RFC 5044) around DDP (RFC 5041) and RDMAP (RFC 5040).
//
//   | ULPDU length | DDP and RDMAP header | payload | pad | CRC |
//   |<------------ "header" ------------>|         |<"trailer">|
//
// Nothing here does I/O or keeps state.

#include <rpcrdma/error.hpp>
#include <rpcrdma/wire.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

namespace rpcrdma::fabric::iwarp {

using wire::remote_key;

enum class opcode : std::uint8_t {
  write = 0,
  read_request = 1,
  read_response = 2,
  send = 3,
  send_invalidate = 4,
  send_solicited = 5,
  send_solicited_invalidate = 6,
  terminate = 7,
};

constexpr bool is_tagged(opcode op) noexcept {
  return op == opcode::write || op == opcode::read_response;
}
constexpr bool is_send(opcode op) noexcept { return op >= opcode::send && op < opcode::terminate; }
constexpr bool invalidates(opcode op) noexcept {
  return op == opcode::send_invalidate || op == opcode::send_solicited_invalidate;
}

/// Why a stream ends, as a Terminate says it: four bits of layer, four of type, eight of code
/// (RFC 5040, section 4.8). A peer may send values that have no name here.
enum class fault : std::uint16_t {
  invalid_stag = 0x0100,
  out_of_bounds = 0x0101,
  no_rights = 0x0102,
  cannot_invalidate = 0x0109,
  rdmap_version = 0x0205,
  unexpected_opcode = 0x0206,
  too_many_reads = 0x0207,
  malformed = 0x02ff,
  tagged_invalid_stag = 0x1100,
  tagged_out_of_bounds = 0x1101,
  tagged_version = 0x1104,
  invalid_queue = 0x1201,
  no_receive = 0x1202,
  invalid_msn = 0x1203,
  invalid_offset = 0x1204,
  too_long = 0x1205,
  untagged_version = 0x1206,
  bad_crc = 0x2002,
  insufficient_ird = 0x2006,
  no_matching_rtr = 0x2007,
};
[[nodiscard]] std::string describe(fault cause);
[[nodiscard]] errc classify(fault cause) noexcept;

inline constexpr std::size_t tagged_header_size = 16;
inline constexpr std::size_t untagged_header_size = 20;
inline constexpr std::size_t crc_size = 4;
/// The most that we put in one FPDU: whole cache lines, within the 64768-byte ULPDU of RFC 5044. A
/// peer may use all that the length field can count, as Linux siw does on loopback.
inline constexpr std::size_t max_segment_payload = 64704;

constexpr std::size_t header_size(opcode op) noexcept {
  return is_tagged(op) ? tagged_header_size : untagged_header_size;
}
constexpr std::size_t trailer_size(std::size_t payload) noexcept {
  return wire::padded(payload) - payload + crc_size;
}

/// The payload with which an FPDU fills a TCP segment of `mss` bytes, and so has the MULPDU of
/// RFC 5044, section 4.5. A peer need not take more. The MULPDU is never below 128.
constexpr std::size_t payload_for_mss(opcode op, std::size_t mss) noexcept {
  constexpr std::size_t shortest_limit = 136;
  const std::size_t longest_fpdu = std::max(mss - (mss % 4), shortest_limit);
  return std::min(longest_fpdu - header_size(op) - crc_size, max_segment_payload);
}

/// One DDP segment. Its model and queue follow from the opcode.
struct segment_header {
  opcode op = opcode::send;
  bool last = true;
  remote_key stag{};        ///< Where a tagged payload goes, or what a Send invalidates.
  std::uint32_t msn = 0;    ///< Untagged only.
  std::uint64_t offset = 0; ///< The tagged offset, or the offset in an untagged message.
  std::size_t payload = 0;

  bool operator==(const segment_header&) const = default;
};

/// Whether the start of an FPDU is enough for `decode_header` to accept or refuse it.
[[nodiscard]] bool holds_header(std::span<const std::byte> bytes) noexcept;
/// Needs `holds_header(bytes)`.
[[nodiscard]] std::optional<fault> decode_header(std::span<const std::byte> bytes,
                                                 segment_header& out) noexcept;
/// If `bytes` start with the header of a whole Send that has this MSN and invalidates nothing, the
/// size of its payload. Otherwise 0.
[[nodiscard]] std::size_t plain_send_payload(std::span<const std::byte> bytes,
                                             std::uint32_t msn) noexcept;
/// Returns where the payload goes.
std::byte* encode_header(std::byte* to, const segment_header& header) noexcept;

/// The payload of an RDMA Read Request.
struct read_request {
  static constexpr std::size_t size = 28;

  remote_key sink_stag{};
  std::uint64_t sink_offset = 0;
  wire::segment source;

  [[nodiscard]] static read_request load(const std::byte* from) noexcept;
  void store(std::byte* to) const noexcept;
};

/// The control word of a Terminate's payload, which copies of the offending headers may follow.
inline constexpr std::size_t terminate_control_size = 4;
inline constexpr std::size_t max_terminate_payload =
    terminate_control_size + untagged_header_size + read_request::size;
inline constexpr std::size_t max_terminate_size =
    untagged_header_size + max_terminate_payload + crc_size;

[[nodiscard]] fault decode_terminate(const std::byte* control) noexcept;
/// Builds a whole FPDU, and returns its size. `offender` is empty, or a header as it arrived, or
/// that with its Read Request.
std::size_t encode_terminate(std::span<std::byte, max_terminate_size> to, fault cause,
                             std::span<const std::byte> offender) noexcept;

/// The CRC32c of one FPDU, taken piece by piece.
class checksum {
public:
  void add(std::span<const std::byte> bytes) noexcept;
  /// Each takes in the trailer's pad, and then fills in or compares the CRC field.
  void seal(std::span<std::byte> trailer) noexcept;
  [[nodiscard]] bool verify(std::span<const std::byte> trailer) noexcept;

private:
  std::uint32_t state_ = ~std::uint32_t{0};
};

} // namespace rpcrdma::fabric::iwarp
