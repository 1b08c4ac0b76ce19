// SPDX-License-Identifier: BSD-3-Clause

// Finds the TCP connections that carry iWARP. Others leave no state behind.

#include "conform/capture/fpdu_stream.hpp"
#include "conform/capture/tracker.hpp"

#include <netinet/tcp.h>

#include <cstdlib>
#include <utility>

namespace rpcrdma::conform::capture_mode {
namespace {

/// A sequence number that is further off than any window belongs to a later connection.
constexpr std::int64_t widest_tcp_window = std::int64_t{1} << 27U;

struct tcp_segment {
  std::uint32_t sequence;
  std::uint32_t acknowledged;
  std::uint32_t flags;
  extent payload;
};

using tcp_end = std::pair<host_address, std::uint32_t>;
/// The lower end comes first, and is side 0.
using tcp_ends = std::array<tcp_end, 2>;

class tcp_connection {
public:
  tcp_connection(capture_state& shared, const tcp_ends& ends) : rpc(shared, "iWARP", true) {
    for (const unsigned side : {0U, 1U}) {
      rpc.name(side, ends.at(side).first.to_string(ends.at(side).second));
      rpc.note_port(side, ends.at(side).second);
    }
  }

  /// Whether the segment is of a later connection between the same ports.
  [[nodiscard]] bool is_replaced_by(unsigned side, const tcp_segment& segment) const {
    const fpdu_stream& stream = streams_.at(side);
    if (!stream.has_started() || (segment.flags & TH_RST) != 0)
      return false;
    if ((segment.flags & TH_SYN) != 0)
      return segment.sequence + 1 != first_.at(side);
    return std::abs(stream.distance_to(segment.sequence)) > widest_tcp_window;
  }

  void add(unsigned side, const tcp_segment& segment, const frame_stamp& at) {
    fpdu_stream& stream = streams_.at(side);
    fpdu_stream& opposite = streams_.at(1 - side);
    rpc.touch(at);
    if ((segment.flags & TH_RST) != 0)
      return rpc.end(side, "reset the TCP connection", at);
    if ((segment.flags & TH_ACK) != 0 &&
        opposite.distance_to(segment.acknowledged) < widest_tcp_window)
      opposite.expect(segment.acknowledged, at);
    const auto size = static_cast<std::uint32_t>(segment.payload.size);
    if (size != 0 && !stream.has_started()) {
      stream.start_at(segment.sequence);
      first_.at(side) = segment.sequence;
    }
    if (size != 0)
      stream.offer(segment.sequence, size, segment.payload, at);
    if ((segment.flags & TH_FIN) != 0) {
      if (stream.has_started())
        stream.offer(segment.sequence + size, 1, {}, at);
      rpc.end(side, "closed the TCP connection", at);
    }
    if (!has_markers_ && stream.wants_markers()) {
      has_markers_ = true;
      rpc.note("the connection uses MPA markers, which this program cannot read");
      for (fpdu_stream& each : streams_)
        each.abandon();
    }
  }

  void sweep(std::uint64_t horizon) {
    for (fpdu_stream& each : streams_)
      each.sweep();
    rpc.judge_before(horizon);
  }

  void finish() {
    for (fpdu_stream& each : streams_)
      each.flush();
    rpc.finish();
  }

  connection rpc;

private:
  std::array<fpdu_stream, 2> streams_{{{rpc, 0}, {rpc, 1}}};
  std::array<std::uint32_t, 2> first_{};
  bool has_markers_ = false;
};

class iwarp_tracker final : public tracker {
public:
  explicit iwarp_tracker(capture_state& shared) noexcept : shared_(&shared) {}

  void add(const packet& next, const frame_stamp& at) override {
    const extent tcp = next.content;
    const std::size_t header = tcp.held.size() < 14 ? 0 : 4 * (tcp.number(12, 1) >> 4U);
    if (header < 20 || header > tcp.size)
      return;
    const tcp_segment segment{tcp.number(4, 4), tcp.number(8, 4), tcp.number(13, 1),
                              tcp.after(header)};
    const tcp_end from{next.source, tcp.number(0, 2)};
    const tcp_end to{next.destination, tcp.number(2, 2)};
    const unsigned side = from < to ? 0 : 1;
    const tcp_ends ends = side == 0 ? tcp_ends{from, to} : tcp_ends{to, from};

    auto found = connections_.find(ends);
    if (found != connections_.end() && found->second.is_replaced_by(side, segment)) {
      found->second.finish();
      connections_.erase(std::exchange(found, connections_.end()));
    }
    if (found == connections_.end()) {
      if (!mpa_kind_of(segment.payload) && !starts_with_fpdu(segment.payload))
        return;
      found = connections_.try_emplace(ends, *shared_, ends).first;
    }
    if ((segment.flags & TH_SYN) == 0)
      found->second.add(side, segment, at);
  }

  void sweep(std::uint64_t horizon) override {
    for (auto each = connections_.begin(); each != connections_.end();) {
      each->second.sweep(horizon);
      if (is_over(each->second.rpc, *shared_, horizon)) {
        each->second.finish();
        each = connections_.erase(each);
      } else {
        ++each;
      }
    }
  }

  void finish() override {
    for (auto& [ends, each] : connections_)
      each.finish();
    connections_.clear();
  }

private:
  capture_state* shared_;
  std::map<tcp_ends, tcp_connection> connections_;
};

} // namespace

std::unique_ptr<tracker> make_iwarp_tracker(capture_state& shared) {
  return std::make_unique<iwarp_tracker>(shared);
}

} // namespace rpcrdma::conform::capture_mode
