// SPDX-License-Identifier: BSD-3-Clause
#include "transport/chunk_offer.hpp"

#include "transport/limits.hpp"

namespace rpcrdma::detail {

void chunk_offer::clear() noexcept {
  taken_ = false;
  segments_.clear();
  reads_.clear();
  writes_.clear();
  reply_.reset();
  key_.reset();
  echo_size_ = wire::min_header_size;
}

chunk_offer::chunk chunk_offer::add(const wire::chunk_view& offered) {
  const chunk added{segments_.size(), offered.size(), offered.total_length(), 0};
  segments_.insert(segments_.end(), offered.begin(), offered.end());
  return added;
}

/// Segments with one position are one chunk, in list order: RFC 8166, section 3.4.5.
void chunk_offer::add_reads(const wire::list_view<wire::read_segment>& list) {
  sorted_.clear();
  for (const wire::read_segment each : list)
    sorted_.insert(
        std::ranges::upper_bound(sorted_, each.position, {}, &wire::read_segment::position), each);
  for (const auto& [position, target] : sorted_) {
    if (reads_.empty() || reads_.back().position != position)
      reads_.push_back({segments_.size(), 0, 0, position});
    segments_.push_back(target);
    ++reads_.back().count;
    reads_.back().length += target.length;
  }
}

const char* chunk_offer::check_reads(bool long_call, std::size_t inline_size,
                                     std::size_t max_message) const noexcept {
  const bool has_zero = !reads_.empty() && reads_.front().position == 0;
  if (long_call != has_zero)
    return long_call ? "RDMA_NOMSG has no position-zero Read chunk"
                     : "RDMA_MSG has a position-zero Read chunk";

  // Positions count the bytes of earlier chunks, with their round-up.
  std::size_t size = long_call ? reads_.front().length : inline_size;
  std::size_t earliest = 0;
  for (const chunk& each : reads().subspan(long_call ? 1 : 0)) {
    if (each.position < earliest || each.position > size)
      return "a Read chunk's position is inside another chunk, or past the end of the call";
    earliest = each.position + wire::padded(each.length);
    size += wire::padded(each.length);
  }
  return size > max_message ? "the call is longer than the limit (max_payload)" : nullptr;
}

const char* chunk_offer::take(const wire::header& header, std::size_t inline_size,
                              std::size_t max_message) {
  taken_ = true;
  std::size_t count = header.reads.size() + (header.reply ? header.reply->size() : 0);
  for (const wire::chunk_view each : header.writes)
    count += each.size();
  if (count > max_segments_per_message)
    return "it has more than 1024 segments";
  if (header.writes.size() > max_chunks_per_list)
    return "it has more than 64 Write chunks";

  for (const wire::chunk_view each : header.writes) {
    writes_.push_back(add(each));
    echo_size_ += each.wire_size();
  }
  if (header.reply) {
    reply_ = add(*header.reply);
    echo_size_ += header.reply->wire_size() - 4;
  }
  add_reads(header.reads);
  if (reads_.size() > max_chunks_per_list)
    return "it has more than 64 Read chunks";

  // Only ever the first key. Linux ends a Write chunk with a pad segment that all its calls share.
  if (!segments_.empty() && segments_.front().length != 0)
    key_ = segments_.front().handle;
  return check_reads(header.proc == wire::procedure::nomsg, inline_size, max_message);
}

} // namespace rpcrdma::detail
