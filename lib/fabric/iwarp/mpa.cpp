// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/mpa.hpp"

#include <algorithm>
#include <string_view>

namespace rpcrdma::fabric::iwarp {
namespace {

constexpr std::size_t mpa_key_size = 16;

// The word after the key: flags, revision, and the length of the private data.
constexpr std::uint32_t markers_flag = 0x8000'0000;
constexpr std::uint32_t crc_flag = 0x4000'0000;
constexpr std::uint32_t rejected_flag = 0x2000'0000;
constexpr std::uint32_t enhanced_flag = 0x1000'0000;
constexpr unsigned revision_shift = 16;
constexpr std::uint32_t private_length_mask = 0xffff;

// The enhancement: flags A and B with the IRD, then flags C and D with the ORD.
constexpr std::size_t enhancement_size = 4;
constexpr std::uint32_t peer_to_peer_flag = 0x8000'0000;
constexpr std::uint32_t send_rtr_flag = 0x4000'0000;
constexpr std::uint32_t write_rtr_flag = 0x8000;
constexpr std::uint32_t read_rtr_flag = 0x4000;
constexpr unsigned ird_shift = 16;
constexpr std::uint32_t depth_mask = 0x3fff;

/// For a peer that does not state its IRD: few enough for any adapter.
constexpr std::uint16_t assumed_read_depth = 4;

std::span<const std::byte> mpa_key(mpa_kind kind) noexcept {
  const std::string_view key = kind == mpa_kind::request ? "MPA ID Req Frame" : "MPA ID Rep Frame";
  return std::as_bytes(std::span(key));
}

constexpr std::uint32_t flag_if(bool condition, std::uint32_t flag) noexcept {
  return condition ? flag : 0;
}

mpa_enhancement unpack_enhancement(std::uint32_t word) noexcept {
  return {.ird = static_cast<std::uint16_t>((word >> ird_shift) & depth_mask),
          .ord = static_cast<std::uint16_t>(word & depth_mask),
          .peer_to_peer = (word & peer_to_peer_flag) != 0,
          .send_rtr = (word & send_rtr_flag) != 0,
          .write_rtr = (word & write_rtr_flag) != 0,
          .read_rtr = (word & read_rtr_flag) != 0};
}

std::uint32_t pack_enhancement(const mpa_enhancement& from) noexcept {
  return flag_if(from.peer_to_peer, peer_to_peer_flag) | flag_if(from.send_rtr, send_rtr_flag) |
         flag_if(from.write_rtr, write_rtr_flag) | flag_if(from.read_rtr, read_rtr_flag) |
         (std::uint32_t{from.ird} << ird_shift) | from.ord;
}

/// A Read comes first, because its response tells the initiator that it has been heard.
ready_to_receive preferred_rtr(const mpa_enhancement& offer) noexcept {
  if (!offer.peer_to_peer)
    return ready_to_receive::none;
  if (offer.read_rtr)
    return ready_to_receive::read;
  return offer.send_rtr && !offer.write_rtr ? ready_to_receive::send : ready_to_receive::write;
}

} // namespace

std::optional<std::size_t> mpa_frame_size(mpa_kind kind,
                                          std::span<const std::byte> bytes) noexcept {
  const std::size_t known = std::min(bytes.size(), mpa_key_size);
  if (!std::ranges::equal(bytes.first(known), mpa_key(kind).first(known)))
    return std::nullopt;
  if (bytes.size() < mpa_header_size)
    return mpa_header_size;
  const std::size_t length = wire::load32(&bytes[mpa_key_size]) & private_length_mask;
  if (length > max_mpa_private_data)
    return std::nullopt;
  return mpa_header_size + length;
}

std::optional<mpa_frame> decode_mpa(mpa_kind kind, std::span<const std::byte> bytes) {
  if (mpa_frame_size(kind, bytes) != bytes.size())
    return std::nullopt;
  const std::uint32_t word = wire::load32(&bytes[mpa_key_size]);
  mpa_frame frame{.kind = kind,
                  .markers = (word & markers_flag) != 0,
                  .crc = (word & crc_flag) != 0,
                  .rejected = kind == mpa_kind::reply && (word & rejected_flag) != 0,
                  .revision = static_cast<std::uint8_t>(word >> revision_shift)};
  auto rest = bytes.subspan(mpa_header_size);
  if (frame.revision >= 2 && (word & enhanced_flag) != 0) {
    if (rest.size() >= enhancement_size) {
      frame.enhanced = unpack_enhancement(wire::load32(rest.data()));
      rest = rest.subspan(enhancement_size);
    } else if (!frame.rejected) {
      return std::nullopt;
    }
  }
  frame.private_data.assign(rest.begin(), rest.end());
  return frame;
}

std::vector<std::byte> encode_mpa(const mpa_frame& frame) {
  const std::size_t length = (frame.enhanced ? enhancement_size : 0) + frame.private_data.size();
  std::vector<std::byte> bytes(mpa_header_size + length);
  std::byte* at = std::ranges::copy(mpa_key(frame.kind), bytes.data()).out;
  at = wire::store32(at, flag_if(frame.markers, markers_flag) | flag_if(frame.crc, crc_flag) |
                             flag_if(frame.rejected, rejected_flag) |
                             flag_if(frame.enhanced.has_value(), enhanced_flag) |
                             (std::uint32_t{frame.revision} << revision_shift) |
                             static_cast<std::uint32_t>(length));
  if (frame.enhanced)
    at = wire::store32(at, pack_enhancement(*frame.enhanced));
  std::ranges::copy(frame.private_data, at);
  return bytes;
}

mpa_frame make_request(bool crc) {
  return {.crc = crc,
          .enhanced = mpa_enhancement{.ird = max_read_depth,
                                      .ord = max_read_depth,
                                      .peer_to_peer = true,
                                      .write_rtr = true,
                                      .read_rtr = true}};
}

mpa_frame make_reply(const mpa_frame& request, bool crc) {
  mpa_frame reply{.kind = mpa_kind::reply,
                  .crc = crc || request.crc,
                  .revision = std::clamp<std::uint8_t>(request.revision, 1, 2)};
  if (!request.enhanced)
    return reply;
  constexpr auto open = mpa_enhancement::not_negotiated;
  const mpa_enhancement& offer = *request.enhanced;
  const ready_to_receive rtr = preferred_rtr(offer);
  reply.enhanced = {.ird = offer.ord == open ? open : max_read_depth,
                    .ord = offer.ird == open ? open : std::min(offer.ird, max_read_depth),
                    .peer_to_peer = offer.peer_to_peer,
                    .send_rtr = rtr == ready_to_receive::send,
                    .write_rtr = rtr == ready_to_receive::write,
                    .read_rtr = rtr == ready_to_receive::read};
  return reply;
}

const char* unsupported_feature(const mpa_frame& theirs) noexcept {
  if (theirs.revision != 1 && theirs.revision != 2)
    return "an MPA revision other than 1 or 2";
  return theirs.markers ? "MPA markers" : nullptr;
}

std::optional<fault> check_reply(const mpa_frame& reply) noexcept {
  if (!reply.enhanced)
    return std::nullopt;
  const mpa_enhancement& answer = *reply.enhanced;
  if (answer.ord > max_read_depth && answer.ord != mpa_enhancement::not_negotiated)
    return fault::insufficient_ird;
  if (answer.peer_to_peer && !answer.write_rtr && !answer.read_rtr)
    return fault::no_matching_rtr;
  return std::nullopt;
}

stream_terms agree(const mpa_frame& ours, const mpa_frame& theirs) noexcept {
  stream_terms terms{.crc = ours.crc || theirs.crc, .ord = assumed_read_depth};
  if (theirs.enhanced && theirs.enhanced->ird != mpa_enhancement::not_negotiated)
    terms.ord = std::min(theirs.enhanced->ird, max_read_depth);
  if (const auto& answer = (ours.kind == mpa_kind::reply ? ours : theirs).enhanced)
    terms.rtr = preferred_rtr(*answer);
  return terms;
}

} // namespace rpcrdma::fabric::iwarp
