// SPDX-License-Identifier: BSD-3-Clause
#include "wire/record_marking.hpp"

#include <algorithm>

namespace rpcrdma::wire {

record_parser::event record_parser::consume(std::span<const std::byte>& input) noexcept {
  for (;;) {
    if (announced_ > limit_)
      return event::too_long;
    if (state_ == state::offered) {
      const wire::direction direction = head().direction;
      const bool known = direction == wire::direction::call || direction == wire::direction::reply;
      return known ? event::head : event::not_rpc;
    }
    if (last_fragment_ && fragment_left_ == 0) {
      if (state_ != state::body)
        return event::not_rpc;
      state_ = state::between;
      last_fragment_ = false;
      return event::record;
    }
    if (state_ == state::body && surplus_ == surplus::ask && room_.empty() && fragment_left_ != 0)
      return event::full;
    if (input.empty())
      return event::need_bytes;

    if (state_ == state::between) {
      state_ = state::head;
      room_ = head_;
      announced_ = 0;
    }
    if (fragment_left_ == 0)
      take_mark(input);
    else
      take_content(input);
  }
}

record_head record_parser::head() const noexcept {
  return {load32(head_.data()), wire::direction{wire::load32(head_.data() + 4)},
          last_fragment_ ? std::optional(announced_) : std::nullopt};
}

void record_parser::accept(std::span<std::byte> to, surplus rest) noexcept {
  const std::size_t count = std::min(head_.size(), to.size());
  std::copy_n(head_.begin(), count, to.begin());
  redirect(to.subspan(count), rest);
  state_ = state::body;
}

std::span<std::byte> record_parser::window() const noexcept {
  return room_.first(std::min(fragment_left_, room_.size()));
}

void record_parser::filled(std::size_t count) noexcept {
  room_ = room_.subspan(std::min(count, room_.size()));
  fragment_left_ -= count;
  if (state_ == state::head && room_.empty())
    state_ = state::offered;
}

void record_parser::take_mark(std::span<const std::byte>& input) noexcept {
  const std::size_t count = std::min(input.size(), mark_.size() - mark_bytes_);
  std::copy_n(input.begin(), count, mark_.data() + mark_bytes_);
  input = input.subspan(count);
  mark_bytes_ += count;
  if (mark_bytes_ < mark_.size())
    return;

  const std::uint32_t word = load32(mark_.data());
  mark_bytes_ = 0;
  last_fragment_ = (word & last_fragment_bit) != 0;
  fragment_left_ = word & ~last_fragment_bit;
  announced_ += fragment_left_;
}

void record_parser::take_content(std::span<const std::byte>& input) noexcept {
  const std::span<std::byte> to = window();
  const std::size_t count = std::min(input.size(), to.empty() ? fragment_left_ : to.size());
  if (!to.empty())
    std::copy_n(input.begin(), count, to.begin());
  input = input.subspan(count);
  filled(count);
}

} // namespace rpcrdma::wire
