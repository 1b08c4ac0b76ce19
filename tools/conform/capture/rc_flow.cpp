// SPDX-License-Identifier: BSD-3-Clause
#include "conform/capture/rc_flow.hpp"

#include <bit>
#include <cstdlib>

namespace rpcrdma::conform::capture_mode {
namespace {

enum rc_opcode : std::uint8_t {
  send_first = 0x00,
  send_middle = 0x01,
  send_last = 0x02,
  send_last_immediate = 0x03,
  send_only = 0x04,
  send_only_immediate = 0x05,
  write_first = 0x06,
  write_middle = 0x07,
  write_only = 0x0a,
  write_only_immediate = 0x0b,
  read_request = 0x0c,
  read_response_first = 0x0d,
  read_response_middle = 0x0e,
  acknowledge = 0x11,
  atomic_acknowledge = 0x12,
  send_last_invalidate = 0x16,
  send_only_invalidate = 0x17,
  first_of_other_services = 0x20,
};

constexpr std::size_t base_header_size = 12;
constexpr std::size_t rdma_header_size = 16;
constexpr std::int64_t widest_psn_window = std::int64_t{1} << 18U;

bool starts_send(std::uint32_t opcode) {
  return opcode == send_first || opcode == send_only || opcode == send_only_immediate ||
         opcode == send_only_invalidate;
}

bool invalidates_key(std::uint32_t opcode) {
  return opcode == send_last_invalidate || opcode == send_only_invalidate;
}

extent send_payload(const transport_packet& next) {
  const bool has_word = invalidates_key(next.opcode) || next.opcode == send_last_immediate ||
                        next.opcode == send_only_immediate;
  return next.rest.after(has_word ? 4 : 0);
}

/// What the RDMA Extended Transport Header names, if the capture holds it.
std::optional<wire::segment> rdma_target(const transport_packet& next) {
  if (next.rest.held.size() < rdma_header_size)
    return std::nullopt;
  return wire::segment{wire::remote_key{next.rest.number(8, 4)}, next.rest.number(12, 4),
                       wire::load64(next.rest.held.data())};
}

/// Every packet of a message but its last is as long as the path allows. 0 for other packets.
std::uint32_t mtu_shown_by(const transport_packet& next) {
  std::size_t size = next.rest.size;
  if (next.opcode == write_first)
    size -= rdma_header_size;
  else if (next.opcode == read_response_first)
    size -= 4;
  else if (next.opcode > send_middle && next.opcode != write_middle &&
           next.opcode != read_response_middle)
    return 0;
  return size >= 256 && size <= 4096 && std::has_single_bit(size) ? static_cast<std::uint32_t>(size)
                                                                  : 0;
}

const char* nak_text(std::uint32_t code) {
  switch (code) {
  case 1:
    return "sent a NAK for an invalid request, such as a Send that is too long";
  case 2:
    return "sent a NAK for a remote access error";
  default:
    return "sent a NAK for an error of its own";
  }
}

} // namespace

std::optional<transport_packet> transport_packet::decode(extent content) noexcept {
  if (content.held.size() < base_header_size)
    return std::nullopt;
  const std::size_t pad = (content.number(1, 1) >> 4U) & 3U;
  const extent rest = content.after(base_header_size);
  if (pad > rest.size)
    return std::nullopt;
  return transport_packet{content.number(0, 1), content.number(5, 3), content.number(9, 3),
                          rest.first(rest.size - pad)};
}

bool transport_packet::is_reliable_connection() const noexcept {
  return opcode < first_of_other_services;
}

bool transport_packet::is_request() const noexcept {
  return opcode < read_response_first || opcode > atomic_acknowledge;
}

std::optional<extent> transport_packet::start_of_send() const noexcept {
  return starts_send(opcode) ? std::optional(send_payload(*this)) : std::nullopt;
}

void rc_flow::move_to(connection& owner, unsigned side) noexcept {
  owner_ = &owner;
  side_ = side;
}

bool rc_flow::is_foreign(const transport_packet& next) const noexcept {
  return has_requests_ && next.is_request() && std::abs(distance_to(next.psn)) > widest_psn_window;
}

void rc_flow::add(const transport_packet& next, extent content, const frame_stamp& at,
                  rc_flow* opposite) {
  owner_->touch(at);
  if (const std::uint32_t shown = mtu_shown_by(next); shown != 0)
    mtu = shown;
  if (opposite != nullptr && mtu != 0)
    opposite->mtu = mtu;
  else if (opposite != nullptr)
    mtu = opposite->mtu;
  if (!next.is_request())
    return take_response(next, at, opposite);

  // A first packet that does not fit the PSN from the handshake shows that some are missing.
  const std::int64_t distance = distance_to(next.psn);
  if (!has_started() || (!has_requests_ && (distance < 0 || distance > widest_psn_window))) {
    start_at(next.psn);
    lose(0, at);
  }
  has_requests_ = true;
  // A Read takes a PSN for each packet of its response. If that number is not known, the rest of
  // them look like a gap, which is the safe way to be wrong.
  std::uint32_t count = 1;
  if (const auto target = next.opcode == read_request ? rdma_target(next) : std::nullopt;
      target && target->length != 0 && mtu != 0)
    count = ((target->length - 1) / mtu) + 1;
  offer(next.psn, count, content, at);
}

void rc_flow::take_response(const transport_packet& next, const frame_stamp& at,
                            rc_flow* opposite) {
  constexpr std::uint32_t not_ready = 1;
  constexpr std::uint32_t refused = 3;
  constexpr std::uint32_t sequence_error = 0;
  if (opposite != nullptr && opposite->distance_to(next.psn) < widest_psn_window) {
    // A NAK names the PSN that is wanted next, which need not have been sent yet.
    const bool is_ack = next.opcode != acknowledge ||
                        (!next.rest.held.empty() && next.rest.number(0, 1) >> 5U == 0);
    opposite->expect(next.psn + (is_ack ? 1 : 0), at);
  }
  if (next.opcode != acknowledge || next.rest.held.empty())
    return;
  const std::uint32_t kind = (next.rest.number(0, 1) >> 5U) & 3U;
  const std::uint32_t code = next.rest.number(0, 1) & 0x1fU;
  if (kind == not_ready)
    owner_->count_rnr_nak();
  if (kind != refused || code == sequence_error)
    return;
  owner_->end(side_, nak_text(code), at);
  flush();
  owner_->add(side_, {.kind = event::type::end, .at = at});
}

void rc_flow::lose(std::size_t /*count*/, const frame_stamp& at) {
  send_.reset();
  owner_->add(side_, {.kind = event::type::gap, .at = at});
}

void rc_flow::deliver(extent content, std::size_t /*repeated*/, const frame_stamp& at) {
  const transport_packet next = *transport_packet::decode(content);
  const std::uint32_t opcode = next.opcode;
  if (opcode <= send_only_immediate || invalidates_key(opcode))
    return take_send(next, at);
  if (opcode != write_first && opcode != write_only && opcode != write_only_immediate &&
      opcode != read_request)
    return;
  if (const std::optional<wire::segment> target = rdma_target(next))
    owner_->add(side_,
                {opcode == read_request ? event::type::read : event::type::write, at, *target});
  else
    lose(1, at);
}

void rc_flow::take_send(const transport_packet& next, const frame_stamp& at) {
  if (starts_send(next.opcode))
    send_ = owner_->new_send();
  if (!send_)
    return lose(1, at);
  send_->append(send_payload(next));
  if (next.opcode == send_first || next.opcode == send_middle)
    return;
  if (invalidates_key(next.opcode) && next.rest.held.size() >= 4)
    send_->invalidated = wire::remote_key{next.rest.number(0, 4)};
  owner_->add(side_, {event::type::send, at, {}, std::move(*send_)});
  send_.reset();
}

} // namespace rpcrdma::conform::capture_mode
