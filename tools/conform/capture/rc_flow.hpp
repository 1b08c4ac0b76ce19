// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The packets to one queue pair of a Reliable Connection: they go in, and events come out. The
// layouts are those of the InfiniBand Architecture Specification, volume 1, chapter 9.

#include "conform/capture/connection.hpp"
#include "conform/capture/sequencer.hpp"

namespace rpcrdma::conform::capture_mode {

/// The Base Transport Header, and what follows it.
struct transport_packet {
  std::uint32_t opcode = 0;
  std::uint32_t queue_pair = 0; ///< The receiver's. No packet names the sender's.
  std::uint32_t psn = 0;
  extent rest; ///< The further headers and the payload, without its pad.

  [[nodiscard]] static std::optional<transport_packet> decode(extent content) noexcept;
  [[nodiscard]] bool is_reliable_connection() const noexcept;
  /// It has a PSN of its sender's own, while a response repeats that of the request.
  [[nodiscard]] bool is_request() const noexcept;
  /// The payload of a packet that starts a Send.
  [[nodiscard]] std::optional<extent> start_of_send() const noexcept;
};

class rc_flow final : public sequencer {
public:
  rc_flow(connection& owner, unsigned side) noexcept : sequencer(24), owner_(&owner), side_(side) {}

  /// Sends later events to another connection.
  void move_to(connection& owner, unsigned side) noexcept;
  /// Whether a request's PSN is so far off that it has to belong to a later connection.
  [[nodiscard]] bool is_foreign(const transport_packet& next) const noexcept;
  /// `content` is the whole of `next`. `opposite` is null while the other direction is not known.
  void add(const transport_packet& next, extent content, const frame_stamp& at, rc_flow* opposite);

  /// The path MTU, or 0 if it is not known. It decides how many PSNs a Read takes.
  std::uint32_t mtu = 0;

private:
  void deliver(extent content, std::size_t repeated, const frame_stamp& at) override;
  void lose(std::size_t count, const frame_stamp& at) override;
  void take_response(const transport_packet& next, const frame_stamp& at, rc_flow* opposite);
  void take_send(const transport_packet& next, const frame_stamp& at);

  connection* owner_;
  unsigned side_;
  bool has_requests_ = false;
  std::optional<captured_send> send_;
};

} // namespace rpcrdma::conform::capture_mode
