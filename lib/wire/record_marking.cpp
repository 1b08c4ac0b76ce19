// SPDX-License-Identifier: BSD-3-Clause
#include "wire/record_marking.hpp"

#include <algorithm>

namespace rpcrdma::wire {
namespace {
constexpr std::uint32_t last_fragment_bit = 0x8000'0000;
}

record_mark mark_for(std::size_t size) noexcept {
  record_mark mark{};
  store32(mark.data(), last_fragment_bit | static_cast<std::uint32_t>(size));
  return mark;
}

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
    if (input.empty())
      return event::need_bytes;

    if (state_ == state::between) {
      state_ = state::head;
      to_ = head_;
      received_ = announced_ = 0;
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

void record_parser::accept(std::span<std::byte> to) noexcept {
  std::copy_n(head_.begin(), std::min(head_.size(), to.size()), to.begin());
  to_ = to;
  state_ = state::body;
}

std::span<std::byte> record_parser::window() const noexcept {
  if (received_ >= to_.size() || fragment_left_ == 0)
    return {};
  return to_.subspan(received_, std::min(fragment_left_, to_.size() - received_));
}

void record_parser::filled(std::size_t count) noexcept {
  received_ += count;
  fragment_left_ -= count;
  if (state_ == state::head && received_ == head_.size())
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
