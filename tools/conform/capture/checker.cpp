// SPDX-License-Identifier: BSD-3-Clause
#include "conform/capture/checker.hpp"

namespace rpcrdma::conform::capture_mode {

void checker::add(int link_type, extent frame, nanoseconds time) {
  const std::uint64_t number = ++shared.totals.frames;
  short_frames_ += frame.is_whole() ? 0U : 1U;
  if (const std::optional<packet> found = unwrap(link_type, frame))
    (found->via == carrier::tcp ? iwarp_ : infiniband_)->add(*found, {number, time, time});
  else if (!is_known_link_type(link_type))
    ++unknown_link_frames_;

  bytes_since_sweep_ += frame.held.size();
  if (!is_sweep_due())
    return;
  // Events wait one sweep longer than missing packets do, so that every gap near them is known.
  iwarp_->sweep(last_sweeps_[0]);
  infiniband_->sweep(last_sweeps_[0]);
  last_sweeps_ = {last_sweeps_[1], number};
  bytes_since_sweep_ = 0;
  events_at_sweep_ = shared.events;
}

// One TCP segment can hold hundreds of messages. Too many of those waiting would not fit the cache.
bool checker::is_sweep_due() const noexcept {
  constexpr std::uint64_t most_bytes = std::uint64_t{8} << 20U;
  constexpr std::uint64_t fewest_crowded_frames = 64;
  const std::uint64_t frames = shared.totals.frames - last_sweeps_[1];
  return frames >= sweep_interval_ || bytes_since_sweep_ >= most_bytes ||
         (frames >= fewest_crowded_frames &&
          shared.events - events_at_sweep_ >= usual_sweep_interval);
}

void checker::finish() {
  iwarp_->finish();
  infiniband_->finish();
  summary& totals = shared.totals;
  std::ranges::sort(totals.connections, {}, &connection_summary::first_frame);
  if (short_frames_ != 0)
    totals.notes.push_back("the snapshot length cuts " + counted(short_frames_, "frame") +
                           " short, and what lies beyond it is not judged");
  if (unknown_link_frames_ != 0)
    totals.notes.push_back("left out for a link type that cannot be read: " +
                           counted(unknown_link_frames_, "frame"));
  if (shared.foreign_connections != 0)
    totals.notes.push_back("left out as not recognisably RPC-over-RDMA: " +
                           counted(shared.foreign_connections, "RDMA connection"));
  if (totals.unlisted_connections != 0)
    totals.notes.push_back("judged but not listed: " +
                           counted(totals.unlisted_connections, "more connection"));
}

} // namespace rpcrdma::conform::capture_mode
