// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/completion_queue.hpp"

#include "fabric/rc/errors.hpp"
#include "fabric/rc/queue_memory.hpp"

#include <fmt/format.h>

#include <cerrno>

namespace rpcrdma::fabric::rc {

namespace {

/// Longer than a connection can spend on repeating the packets of one Send.
constexpr std::chrono::seconds review_period{60};
constexpr std::uint32_t most_shared_receives = 4095;

} // namespace

completion_queue::completion_queue(event_loop& loop, device& hardware, std::uint32_t capacity,
                                   const queue_pair_options* sharing)
    : loop_(&loop), capacity_(capacity), review_(loop, [this] { review_receives(); }),
      refill_(loop, [this] { post_receives(); }), device_name_(hardware.capabilities().name) {
  const capabilities& can = hardware.capabilities();
  charge_ =
      create_queue(loop.memory(), can, fmt::format("a completion queue of {} entries", capacity),
                   completion_queue_bytes(capacity), [&] {
                     source_ = hardware.adapter()->create_completion_queue(loop, capacity);
                     return source_ ? 0 : errno;
                   });
  if (sharing != nullptr) {
    const std::uint32_t receives =
        std::min({capacity / 4, most_shared_receives, can.max_shared_receives});
    receives_.emplace(loop, hardware.shared_domain(), *sharing, receives, refill_);
    loans_ = completion_loans(capacity / 8);
    reserved_ = receives + (capacity / 8);
    review_.set(loop.now() + review_period);
  }
  entries_.resize(2 * batch);
  loop.add(*this);
}

bool completion_queue::has_room(std::uint32_t entries) const noexcept {
  return !failed_ && members_.size() - vacant_.size() < max_members &&
         entries <= capacity_ - reserved_;
}

std::uint64_t completion_queue::join(completion_sink& sink, std::uint32_t entries,
                                     std::uint32_t number) {
  if (vacant_.empty()) {
    members_.push_back({.tag = std::uint64_t{members_.size()} << tag_shift});
    vacant_.reserve(members_.capacity()); // So that `leave` cannot fail.
    vacant_.push_back(members_.size() - 1);
  }
  member& place = members_[vacant_.back()];
  vacant_.pop_back();
  place.number = number;
  place.sink = &sink;
  place.entries = entries;
  // The bits above the index count the users of this place. They are never all zero.
  constexpr std::uint64_t one_user = std::uint64_t{max_members} << tag_shift;
  place.tag += one_user;
  if (place.tag < one_user)
    place.tag += one_user;
  reserved_ += entries;
  if (receives_)
    last_sender_ = *tag_by_number_.insert_or_assign(number, place.tag).first;
  return place.tag;
}

void completion_queue::leave(std::uint64_t tag) noexcept {
  // Late entries must not take up the room that is given back, nor pass for those of a later queue
  // pair with the same number.
  read_ahead();
  member& place = members_[index_of(tag)];
  place.sink = nullptr;
  reserved_ -= place.entries;
  tag_by_number_.erase(place.number);
  vacant_.push_back(index_of(tag));
}

void completion_queue::fail(error cause) {
  if (!std::exchange(failed_, true))
    cause_ = std::move(cause);
}

// Providers differ in what they return, so the number is not an errno.
[[gnu::noinline]] void completion_queue::fail_poll(int result) {
  fail({errc::fabric_failure,
        fmt::format("polling a completion queue on {} failed (ibv_poll_cq returned {}); see the "
                    "kernel log",
                    device_name_, result)});
}

/// Into the room after `end_`, where the caller has left a batch's worth.
std::size_t completion_queue::read_batch() {
  ibv_wc* room = entries_.data() + end_;
  const int result = source_->poll({room, batch});
  if (result <= 0) {
    if (result != 0) [[unlikely]]
      fail_poll(result);
    return 0;
  }
  const auto count = static_cast<std::size_t>(result);
  if (receives_)
    tag_receives({room, count});
  end_ += count;
  ++readings_;
  return count;
}

void completion_queue::tag_receives(std::span<ibv_wc> fresh) noexcept {
  for (ibv_wc& entry : fresh) {
    if (!is_receive(entry))
      continue;
    receives_->note_arrival(entry);
    if (entry.qp_num != last_sender_.first) {
      const auto found = tag_by_number_.find(entry.qp_num);
      last_sender_ = {entry.qp_num, found != tag_by_number_.end() ? found->second : 0};
    }
    entry.wr_id |= last_sender_.second;
  }
}

// Nothing is posted meanwhile, so this ends within `capacity_` entries.
[[gnu::noinline]] void completion_queue::read_ahead() {
  do
    if (entries_.size() - end_ < batch)
      entries_.resize(2 * entries_.size());
  while (read_batch() == batch);
}

// With shared receives the whole backlog is taken in, so that its size is known, and so is a peer
// that has more in it than it may. It is still handed out a batch at a time, so that the first
// replies leave while the rest wait.
[[gnu::flatten]] std::size_t completion_queue::poll() {
  if (next_ == end_) [[likely]] {
    next_ = end_ = 0;
    const std::size_t fresh = failed_ ? 0 : read_batch();
    if (fresh == 0) {
      if (failed_) [[unlikely]]
        tell_of_failure();
      return 0;
    }
    if (fresh == batch && receives_)
      read_ahead();
  }
  return hand_out(receives_ ? std::min(end_ - next_, batch) : end_ - next_);
}

std::size_t completion_queue::hand_out(std::size_t count) {
  // A sink may destroy another, which reads ahead: so no reference is kept across the call.
  for (std::size_t left = count; left != 0; --left) {
    const ibv_wc entry = entries_[next_++];
    const member& place = members_[index_of(entry.wr_id)];
    if (place.tag == tag_of(entry) && place.sink != nullptr) [[likely]]
      place.sink->on_completion(entry);
    else if (receives_ && is_receive(entry))
      receives_->take(entry);
  }
  if (next_ > capacity_) [[unlikely]] { // Others have kept reading ahead.
    std::shift_left(entries_.data(), entries_.data() + end_, static_cast<std::ptrdiff_t>(next_));
    end_ -= std::exchange(next_, 0);
  }
  return count;
}

[[gnu::noinline]] void completion_queue::tell_of_failure() {
  if (!std::exchange(has_told_, true))
    for (const member& place : members_)
      if (place.sink != nullptr)
        place.sink->on_queue_failure(cause_);
}

void completion_queue::post_receives() {
  if (const int failure = failed_ ? 0 : receives_->post())
    fail(call_failure("posting to the shared receive queue on " + device_name_, failure));
}

void completion_queue::review_receives() {
  post_receives();
  if (failed_)
    return;
  read_ahead();
  receives_->review();
  review_.set(loop_->now() + review_period);
}

bool completion_queue::arm() {
  if (next_ != end_)
    return false;
  if (failed_)
    return has_told_;
  if (const int failure = source_->arm())
    fail(call_failure("arming the completion queue on " + device_name_, failure));
  // Arming covers only later entries.
  next_ = end_ = 0;
  return read_batch() == 0 && !failed_;
}

void completion_queue::catch_up(std::uint64_t tag) {
  read_ahead();
  completion_sink& sink = *members_[index_of(tag)].sink;
  for (std::size_t at = next_; at < end_; ++at) {
    const ibv_wc entry = entries_[at];
    if (tag_of(entry) != tag)
      continue;
    entries_[at].wr_id = 0;
    sink.on_completion(entry);
  }
}

} // namespace rpcrdma::fabric::rc
