// SPDX-License-Identifier: BSD-3-Clause
#include "conform/capture/sequencer.hpp"

namespace rpcrdma::conform::capture_mode {

std::int64_t sequencer::distance_to(std::uint32_t number) const noexcept {
  const std::int64_t ahead = (number - next_) & (modulus_ - 1);
  return ahead < modulus_ / 2 ? ahead : ahead - modulus_;
}

void sequencer::start_at(std::uint32_t number) noexcept {
  started_ = true;
  next_ = known_ = known_at_sweep_ = number;
}

void sequencer::note_sent_up_to(std::int64_t position, const frame_stamp& at) {
  if (position <= known_)
    return;
  if (next_ >= known_)
    missing_since_ = at.time;
  known_ = position;
  last_evidence_ = at;
}

void sequencer::expect(std::uint32_t number, const frame_stamp& at) {
  if (started_)
    note_sent_up_to(next_ + distance_to(number), at);
}

void sequencer::offer(std::uint32_t number, std::uint32_t count, extent content,
                      const frame_stamp& at) {
  const std::int64_t position = next_ + distance_to(number);
  if (position <= next_) {
    pass_on(position, count, content, at);
    pass_on_held();
    return;
  }
  note_sent_up_to(position + count, at);
  early_packet& place = early_[position];
  if (count > place.count)
    place = {count, {content.held.begin(), content.held.end()}, content.size, at};
}

void sequencer::pass_on(std::int64_t position, std::uint32_t count, extent content,
                        frame_stamp at) {
  if (position + count <= next_)
    return;
  if (next_ < known_)
    at.earliest = std::min(at.time, missing_since_);
  const auto repeated = static_cast<std::size_t>(next_ - position);
  next_ = position + count;
  known_ = std::max(known_, next_);
  deliver(content, repeated, at);
}

void sequencer::pass_on_held() {
  while (!early_.empty() && early_.begin()->first <= next_) {
    const auto node = early_.extract(early_.begin());
    const early_packet& first = node.mapped();
    pass_on(node.key(), first.count, {first.held, first.size}, first.at);
  }
}

void sequencer::give_up_before(std::int64_t limit) {
  while (next_ < limit) {
    const bool has_more = !early_.empty();
    const std::int64_t end = has_more ? std::min(early_.begin()->first, limit) : limit;
    frame_stamp at = has_more ? early_.begin()->second.at : last_evidence_;
    at.earliest = std::min(at.time, missing_since_);
    lose(static_cast<std::size_t>(end - next_), at);
    next_ = end;
    pass_on_held();
  }
}

void sequencer::sweep() {
  if (next_ < known_at_sweep_) {
    give_up_before(known_at_sweep_);
    missing_since_ = std::max(missing_since_, time_at_sweep_);
  }
  known_at_sweep_ = known_;
  time_at_sweep_ = last_evidence_.time;
}

void sequencer::flush() { give_up_before(known_); }

} // namespace rpcrdma::conform::capture_mode
