// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/rc/completion_queue.hpp"

#include "fabric/rc/errors.hpp"
#include "fabric/rc/queue_memory.hpp"

#include <fmt/format.h>

#include <cerrno>

namespace rpcrdma::fabric::rc {

completion_queue::completion_queue(event_loop& loop, adapter& hardware, std::uint32_t capacity)
    : capacity_(capacity), device_name_(hardware.capabilities().name) {
  charge_ = create_queue(loop.memory(), hardware.capabilities(),
                         fmt::format("a completion queue of {} entries", capacity),
                         completion_queue_bytes(capacity), [&] {
                           source_ = hardware.create_completion_queue(loop, capacity);
                           return source_ ? 0 : errno;
                         });
  entries_.resize(2 * batch);
  loop.add(*this);
}

bool completion_queue::has_room(std::uint32_t entries) const noexcept {
  return !failed_ && member_count_ < max_members && entries <= capacity_ - reserved_;
}

std::uint64_t completion_queue::join(completion_sink& sink, std::uint32_t entries) {
  const auto index = static_cast<std::size_t>(std::ranges::find(members_, nullptr, &member::sink) -
                                              members_.begin());
  if (index == members_.size())
    members_.push_back({.tag = std::uint64_t{index} << tag_shift});
  member& place = members_[index];
  place.sink = &sink;
  place.entries = entries;
  // The bits above the index count the users of this place. They are never all zero.
  constexpr std::uint64_t one_user = std::uint64_t{max_members} << tag_shift;
  place.tag += one_user;
  if (place.tag < one_user)
    place.tag += one_user;
  reserved_ += entries;
  ++member_count_;
  return place.tag;
}

void completion_queue::leave(std::uint64_t tag) noexcept {
  member& place = members_[index_of(tag)];
  place.sink = nullptr;
  reserved_ -= place.entries;
  --member_count_;
}

void completion_queue::fail(error cause) {
  if (!std::exchange(failed_, true))
    cause_ = std::move(cause);
}

// Providers differ in what they return, so the number is not an errno.
[[gnu::cold, gnu::noinline]] void completion_queue::fail_poll(int result) {
  fail({errc::fabric_failure,
        fmt::format("polling a completion queue on {} failed (ibv_poll_cq returned {}); see the "
                    "kernel log",
                    device_name_, result)});
}

std::size_t completion_queue::read_batch() {
  if (next_ == end_)
    next_ = end_ = 0;
  if (entries_.size() - end_ < batch)
    entries_.resize(2 * entries_.size());
  const int result = source_->poll({&entries_[end_], batch});
  if (result < 0) [[unlikely]] {
    fail_poll(result);
    return 0;
  }
  const auto count = static_cast<std::size_t>(result);
  end_ += count;
  return count;
}

void completion_queue::read_ahead() {
  // Nothing is posted meanwhile, so this ends within `capacity_` entries.
  while (read_batch() == batch) {
  }
}

std::size_t completion_queue::poll() {
  if (next_ == end_ && (failed_ || read_batch() == 0)) {
    if (failed_ && !std::exchange(has_told_, true)) [[unlikely]]
      for (const member& place : members_)
        if (place.sink != nullptr)
          place.sink->on_queue_failure(cause_);
    return 0;
  }
  // A sink may destroy another, which reads ahead: so no reference is kept across the call.
  const std::size_t count = end_ - next_;
  for (std::size_t left = count; left != 0; --left) {
    const ibv_wc entry = entries_[next_++];
    const member& place = members_[index_of(entry.wr_id)];
    if (place.tag == tag_of(entry) && place.sink != nullptr)
      place.sink->on_completion(entry);
  }
  return count;
}

bool completion_queue::arm() {
  if (next_ != end_)
    return false;
  if (failed_)
    return has_told_;
  if (const int failure = source_->arm())
    fail(call_failure("arming the completion queue on " + device_name_, failure));
  // Arming covers only later entries.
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
