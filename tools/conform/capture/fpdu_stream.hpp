// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One direction of an iWARP connection: TCP's bytes go in, and events come out.

#include "conform/capture/connection.hpp"
#include "conform/capture/sequencer.hpp"
#include "fabric/iwarp/mpa.hpp"

namespace rpcrdma::conform::capture_mode {

/// Whether a TCP segment starts with the key of an MPA Request or Reply.
[[nodiscard]] std::optional<fabric::iwarp::mpa_kind> mpa_kind_of(extent segment) noexcept;
/// Whether a TCP segment starts with an FPDU, so clearly that data could not do so by chance.
[[nodiscard]] bool starts_with_fpdu(extent segment);

/// It keeps its place across missing bytes as long as they hold no FPDU header. Otherwise it
/// reports a gap, and looks for the next place that is certain.
class fpdu_stream final : public sequencer {
public:
  fpdu_stream(connection& owner, unsigned side) noexcept
      : sequencer(32), owner_(&owner), side_(side) {}

  /// Whether this side's MPA frame asks its peer for markers.
  [[nodiscard]] bool wants_markers() const noexcept { return wants_markers_; }
  /// Reports no more events, because the stream has markers in it.
  void abandon() noexcept { state_ = state::abandoned; }

private:
  enum class state { starting, handshake, header, body, lost, abandoned };

  void deliver(extent content, std::size_t repeated, const frame_stamp& at) override;
  void lose(std::size_t count, const frame_stamp& at) override;

  void consume(extent data, const frame_stamp& at);
  /// Each returns the bytes that it has left over.
  extent read_handshake(extent data, const frame_stamp& at);
  extent read_header(extent data, const frame_stamp& at);
  extent read_body(extent data, const frame_stamp& at);
  extent find_place(extent data);
  void begin_fpdu(const frame_stamp& at);
  void end_fpdu(const frame_stamp& at);
  void lose_place(const frame_stamp& at);

  connection* owner_;
  unsigned side_;
  state state_ = state::starting;
  bool wants_markers_ = false;
  fabric::iwarp::mpa_kind handshake_ = fabric::iwarp::mpa_kind::request;
  bytes pending_; ///< The MPA frame, or the FPDU's header, so far.
  fabric::iwarp::segment_header fpdu_;
  std::size_t payload_left_ = 0;
  std::size_t trailer_left_ = 0;
  captured_send control_; ///< The payload of a Read Request or a Terminate.
  std::optional<captured_send> send_;
};

} // namespace rpcrdma::conform::capture_mode
