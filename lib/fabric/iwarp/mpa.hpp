// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The MPA Request and Reply (RFC 5044, section 7.1; RFC 6581), and what they settle. No I/O.

#include "fabric/iwarp/frame.hpp"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace rpcrdma::fabric::iwarp {

enum class mpa_kind : std::uint8_t { request, reply };

inline constexpr std::size_t mpa_header_size = 20;
inline constexpr std::size_t max_mpa_private_data = 512;
/// The most RDMA Reads under way in each direction. Linux siw takes no more, and overruns any
/// depth that is not a power of two.
inline constexpr std::uint16_t max_read_depth = 128;

/// The two words that RFC 6581 puts before the private data.
struct mpa_enhancement {
  static constexpr std::uint16_t not_negotiated = 0x3fff;

  std::uint16_t ird = 0;
  std::uint16_t ord = 0;
  bool peer_to_peer = false;
  bool send_rtr = false;
  bool write_rtr = false;
  bool read_rtr = false;
};

struct mpa_frame {
  mpa_kind kind = mpa_kind::request;
  bool markers = false;
  bool crc = false;
  bool rejected = false;
  std::uint8_t revision = 2;
  std::optional<mpa_enhancement> enhanced{};
  std::vector<std::byte> private_data{};
};

/// How long the frame that starts with `bytes` is, as far as they tell. Nothing if they cannot
/// start a frame of this kind.
[[nodiscard]] std::optional<std::size_t> mpa_frame_size(mpa_kind kind,
                                                        std::span<const std::byte> bytes) noexcept;
/// Nothing unless `bytes` are exactly one frame of this kind.
[[nodiscard]] std::optional<mpa_frame> decode_mpa(mpa_kind kind, std::span<const std::byte> bytes);
[[nodiscard]] std::vector<std::byte> encode_mpa(const mpa_frame& frame);

/// The empty message with which an initiator frees the responder to send.
enum class ready_to_receive : std::uint8_t { none, send, write, read };

/// What one side has to keep to.
struct stream_terms {
  bool crc = false;
  std::uint16_t ord = 0; ///< How many of our Reads the peer takes at once.
  ready_to_receive rtr = ready_to_receive::none;
};

/// Our frames, without the application's private data.
[[nodiscard]] mpa_frame make_request(bool crc);
[[nodiscard]] mpa_frame make_reply(const mpa_frame& request, bool crc);

/// Why we cannot talk to the sender of this frame, or null.
[[nodiscard]] const char* unsupported_feature(const mpa_frame& theirs) noexcept;
/// What is wrong with a reply to `make_request`.
[[nodiscard]] std::optional<fault> check_reply(const mpa_frame& reply) noexcept;
[[nodiscard]] stream_terms agree(const mpa_frame& ours, const mpa_frame& theirs) noexcept;

} // namespace rpcrdma::fabric::iwarp
