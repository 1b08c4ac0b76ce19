// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// One connection's calls in flight, found by XID or by the memory that they offer.

#include "conform/capture/seen.hpp"

#include <boost/unordered/unordered_flat_map.hpp>

#include <list>
#include <map>

namespace rpcrdma::conform::capture_mode {

/// A segment of a call that has had its reply.
struct closed_segment {
  offered_segment segment;
  std::uint32_t xid = 0;
  frame_stamp call_at;
  std::uint64_t reply_frame = 0;
};

/// Where an RDMA Read or Write went.
struct transfer_target {
  enum class type {
    inside,   ///< All of it, in chunks of the right kind.
    past_end, ///< It starts in `segment` of `call`, and ends in none.
    beside,   ///< It has a key of `call`, but does not start in a segment of the right kind.
    closed,   ///< It starts in `former`.
    nowhere,
  };

  type kind = type::nowhere;
  const open_call* call = nullptr;
  const offered_segment* segment = nullptr;
  const closed_segment* former = nullptr;
};

class call_table {
public:
  [[nodiscard]] bool empty() const noexcept { return calls_.empty(); }
  /// The memory that it takes, in units of a plain call.
  [[nodiscard]] std::size_t weight() const noexcept { return calls_.size() + (by_key_.size() / 4); }
  [[nodiscard]] const open_call* find(std::uint32_t xid) const;
  /// No call with its XID may be open.
  open_call& open(const seen_message& call);
  /// After `reply_frame` its segments count as closed. With 0 they are forgotten. The result lasts
  /// until the next `open` or `shrink`.
  const open_call& close(std::uint32_t xid, std::uint64_t reply_frame = 0);
  /// Frees the memory that closed calls have left for later ones.
  void shrink() noexcept { spare_.clear(); }
  /// The XID of the oldest call. There has to be one.
  [[nodiscard]] std::uint32_t oldest() const { return calls_.front().xid; }
  /// The capture has lost something from the server, which may belong to any open call.
  void mark_gap();

  /// Whether a call that is certainly still open offers this key.
  [[nodiscard]] bool has_key(wire::remote_key key) const;
  /// Also adds a Write to the segments that it fills.
  transfer_target place(wire::segment access, bool is_write);

private:
  struct entry;
  struct keyed_segment {
    entry* owner;
    offered_segment* segment;
  };
  using key_index = std::multimap<wire::remote_key, keyed_segment>;
  struct entry {
    std::uint32_t xid = 0;
    open_call call{};
    std::vector<key_index::iterator> keys{};
  };

  [[nodiscard]] const keyed_segment* segment_at(const wire::segment& access, bool is_write);
  [[nodiscard]] transfer_target explain_miss(const wire::segment& access) const;

  std::list<entry> calls_; ///< From the oldest on.
  std::list<entry> spare_;
  boost::unordered_flat_map<std::uint32_t, std::list<entry>::iterator> by_xid_;
  key_index by_key_;
  std::size_t opened_since_gap_ = 0;
  std::vector<closed_segment> closed_; ///< A ring of the latest.
  std::size_t closed_count_ = 0;
};

} // namespace rpcrdma::conform::capture_mode
