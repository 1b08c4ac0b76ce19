// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Checks a capture frame by frame, and does no I/O. On its way, a frame passes through
//
//   packet        which takes off the link and network headers;
//   a tracker     which finds its connection, on iWARP or on InfiniBand's transport;
//   a sequencer   which undoes repeats and reordering, and finds the gaps;
//   fpdu_stream or rc_flow, which turns packets into Sends, Writes and Reads;
//   connection    which merges the two directions; and
//   rule_checker  which applies the rules.

#include "conform/capture/tracker.hpp"

namespace rpcrdma::conform::capture_mode {

class checker {
public:
  /// A sweep comes after this many frames, or sooner if they are large or hold many events. A
  /// packet may be that far out of place, and memory holds the events of three such stretches.
  static constexpr std::uint64_t usual_sweep_interval = 2048;

  explicit checker(std::uint64_t sweep_interval = usual_sweep_interval)
      : sweep_interval_(sweep_interval) {}
  checker(const checker&) = delete;
  checker& operator=(const checker&) = delete;

  /// `link_type` is one of libpcap's DLT_ numbers.
  void add(int link_type, extent frame, nanoseconds time);
  /// Judges what is left. After this, `shared` is complete.
  void finish();

  capture_state shared;

private:
  [[nodiscard]] bool is_sweep_due() const noexcept;

  std::uint64_t sweep_interval_;
  std::unique_ptr<tracker> iwarp_ = make_iwarp_tracker(shared);
  std::unique_ptr<tracker> infiniband_ = make_infiniband_tracker(shared);
  std::array<std::uint64_t, 2> last_sweeps_{}; ///< Their frames, with the older first.
  std::uint64_t bytes_since_sweep_ = 0;
  std::uint64_t events_at_sweep_ = 0;
  std::uint64_t short_frames_ = 0;
  std::uint64_t unknown_link_frames_ = 0;
};

} // namespace rpcrdma::conform::capture_mode
