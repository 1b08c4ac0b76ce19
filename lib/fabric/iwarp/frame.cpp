// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/frame.hpp"

#include <fmt/format.h>
#include <isa-l/crc.h>

#include <algorithm>

namespace rpcrdma::fabric::iwarp {
namespace {

// The first word of an FPDU: the ULPDU length, the DDP control byte and the RDMAP control byte.
constexpr unsigned length_shift = 16;
constexpr std::size_t length_size = 2;
constexpr std::uint32_t tagged_flag = 0x8000;
constexpr std::uint32_t last_flag = 0x4000;
constexpr std::uint32_t ddp_version_mask = 0x0300;
constexpr std::uint32_t ddp_version_1 = 0x0100;
constexpr std::uint32_t rdmap_version_mask = 0x00c0;
constexpr std::uint32_t rdmap_version_1 = 0x0040;
constexpr std::uint32_t opcode_mask = 0x000f;

// The control word of a Terminate.
constexpr unsigned fault_shift = 16;
constexpr std::uint32_t has_ddp_header = 0xc000; // M and D
constexpr std::uint32_t has_read_request = 0x2000;
constexpr std::uint32_t mirrored_flags = 0x0700;

constexpr std::size_t announced_header_size(std::uint32_t first_word) noexcept {
  return (first_word & tagged_flag) != 0 ? tagged_header_size : untagged_header_size;
}
constexpr std::size_t announced_size(std::uint32_t first_word) noexcept {
  return length_size + (first_word >> length_shift);
}

constexpr std::uint32_t queue_number(opcode op) noexcept {
  if (op == opcode::read_request)
    return 1;
  return op == opcode::terminate ? 2 : 0;
}

const char* fault_text(fault cause) noexcept {
  switch (cause) {
  case fault::invalid_stag:
  case fault::tagged_invalid_stag:
    return "a key that is unknown or no longer valid";
  case fault::out_of_bounds:
  case fault::tagged_out_of_bounds:
    return "an access outside the range of its key";
  case fault::no_rights:
    return "an access in a direction that its key does not allow";
  case fault::cannot_invalidate:
    return "a Send with Invalidate for a key that cannot be invalidated";
  case fault::rdmap_version:
    return "an unknown RDMAP version";
  case fault::unexpected_opcode:
    return "an unexpected RDMAP opcode";
  case fault::too_many_reads:
    return "more RDMA Reads at once than were agreed";
  case fault::malformed:
    return "a malformed message";
  case fault::tagged_version:
  case fault::untagged_version:
    return "an unknown DDP version";
  case fault::invalid_queue:
    return "a message on the wrong DDP queue";
  case fault::no_receive:
    return "a Send that no posted receive could take";
  case fault::invalid_msn:
    return "a message out of sequence";
  case fault::invalid_offset:
    return "a segment out of sequence";
  case fault::too_long:
    return "a Send longer than the receive buffer";
  case fault::bad_crc:
    return "a frame with a wrong CRC";
  case fault::insufficient_ird:
    return "a Read depth above the one offered";
  case fault::no_matching_rtr:
    return "no ready-to-receive message in common";
  }
  return "an error";
}

} // namespace

std::string describe(fault cause) {
  const auto bits = static_cast<unsigned>(cause);
  return fmt::format("{} (Terminate {}/{}/{})", fault_text(cause), bits >> 12U, (bits >> 8U) & 0xfU,
                     bits & 0xffU);
}

errc classify(fault cause) noexcept {
  switch (static_cast<unsigned>(cause) >> 8U) {
  case 0x00: // A local catastrophe in RDMAP,
  case 0x10: // or in DDP.
    return errc::connection_lost;
  case 0x01:
  case 0x11:
    return cause == fault::tagged_version ? errc::protocol_violation : errc::access_violation;
  default:
    return errc::protocol_violation;
  }
}

bool holds_header(std::span<const std::byte> bytes) noexcept {
  if (bytes.size() < sizeof(std::uint32_t))
    return false;
  const std::uint32_t word = wire::load32(bytes.data());
  return bytes.size() >= std::min(announced_header_size(word), announced_size(word));
}

std::optional<fault> decode_header(std::span<const std::byte> bytes, segment_header& out) noexcept {
  const std::byte* from = bytes.data();
  const std::uint32_t word = wire::load32(from);
  const bool tagged = (word & tagged_flag) != 0;
  if (announced_size(word) < announced_header_size(word))
    return fault::malformed;
  if ((word & ddp_version_mask) != ddp_version_1)
    return tagged ? fault::tagged_version : fault::untagged_version;
  if ((word & rdmap_version_mask) != rdmap_version_1)
    return fault::rdmap_version;
  out.op = static_cast<opcode>(word & opcode_mask);
  if (out.op > opcode::terminate || is_tagged(out.op) != tagged)
    return fault::unexpected_opcode;
  if (!tagged && wire::load32(from + 8) != queue_number(out.op))
    return fault::invalid_queue;

  out.last = (word & last_flag) != 0;
  out.stag = remote_key{wire::load32(from + 4)};
  out.msn = tagged ? 0 : wire::load32(from + 12);
  out.offset = tagged ? wire::load64(from + 8) : wire::load32(from + 16);
  out.payload = announced_size(word) - announced_header_size(word);
  return std::nullopt;
}

std::size_t plain_send_payload(std::span<const std::byte> bytes, std::uint32_t msn) noexcept {
  constexpr std::uint16_t control =
      last_flag | ddp_version_1 | rdmap_version_1 | static_cast<std::uint32_t>(opcode::send);
  if (bytes.size() < untagged_header_size)
    return 0;
  const std::uint32_t word = wire::load32(bytes.data());
  const bool plain = static_cast<std::uint16_t>(word) == control &&
                     announced_size(word) >= untagged_header_size &&
                     wire::load32(&bytes[8]) == queue_number(opcode::send) &&
                     wire::load32(&bytes[12]) == msn && wire::load32(&bytes[16]) == 0;
  return plain ? announced_size(word) - untagged_header_size : 0;
}

std::byte* encode_header(std::byte* to, const segment_header& header) noexcept {
  const bool tagged = is_tagged(header.op);
  const auto length =
      static_cast<std::uint32_t>(header_size(header.op) - length_size + header.payload);
  to = wire::store32(to, (length << length_shift) | (tagged ? tagged_flag : 0) |
                             (header.last ? last_flag : 0) | ddp_version_1 | rdmap_version_1 |
                             static_cast<std::uint32_t>(header.op));
  to = wire::store32(to, static_cast<std::uint32_t>(header.stag));
  if (tagged)
    return wire::store64(to, header.offset);
  to = wire::store32(to, queue_number(header.op));
  to = wire::store32(to, header.msn);
  return wire::store32(to, static_cast<std::uint32_t>(header.offset));
}

read_request read_request::load(const std::byte* from) noexcept {
  return {.sink_stag = remote_key{wire::load32(from)},
          .sink_offset = wire::load64(from + 4),
          .source = {.handle = remote_key{wire::load32(from + 16)},
                     .length = wire::load32(from + 12),
                     .offset = wire::load64(from + 20)}};
}

void read_request::store(std::byte* to) const noexcept {
  to = wire::store32(to, static_cast<std::uint32_t>(sink_stag));
  to = wire::store64(to, sink_offset);
  to = wire::store32(to, source.length);
  to = wire::store32(to, static_cast<std::uint32_t>(source.handle));
  wire::store64(to, source.offset);
}

fault decode_terminate(const std::byte* control) noexcept {
  const std::uint32_t word = wire::load32(control);
  std::uint32_t bits = word >> fault_shift;
  // On little-endian hosts Linux siw swaps layer with type, and puts its flags in reserved bits.
  if ((word & mirrored_flags) != 0)
    bits = ((bits & 0x0f00U) << 4U) | ((bits & 0xf000U) >> 4U) | (bits & 0x00ffU);
  return static_cast<fault>(bits);
}

std::size_t encode_terminate(std::span<std::byte, max_terminate_size> to, fault cause,
                             std::span<const std::byte> offender) noexcept {
  const std::size_t payload = terminate_control_size + offender.size();
  std::byte* at = encode_header(to.data(), {.op = opcode::terminate, .msn = 1, .payload = payload});
  at = wire::store32(at, (static_cast<std::uint32_t>(cause) << fault_shift) |
                             (offender.empty() ? 0 : has_ddp_header) |
                             (offender.size() > untagged_header_size ? has_read_request : 0));
  at = std::ranges::copy(offender, at).out;
  checksum crc;
  crc.add({to.data(), at});
  crc.seal({at, crc_size});
  return untagged_header_size + payload + crc_size;
}

void checksum::add(std::span<const std::byte> bytes) noexcept {
  if (bytes.empty())
    return;
  // ISA-L only reads the bytes, though its prototype does not say so.
  auto* data = reinterpret_cast<unsigned char*>(const_cast<std::byte*>(bytes.data()));
  state_ = crc32_iscsi(data, static_cast<int>(bytes.size()), state_);
}

// Unlike every other field, the CRC travels least significant byte first.
void checksum::seal(std::span<std::byte> trailer) noexcept {
  add(trailer.first(trailer.size() - crc_size));
  wire::store32(trailer.last(crc_size).data(), __builtin_bswap32(~state_));
}

bool checksum::verify(std::span<const std::byte> trailer) noexcept {
  add(trailer.first(trailer.size() - crc_size));
  return wire::load32(trailer.last(crc_size).data()) == __builtin_bswap32(~state_);
}

} // namespace rpcrdma::fabric::iwarp
