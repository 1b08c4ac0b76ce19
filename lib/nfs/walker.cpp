// SPDX-License-Identifier: BSD-3-Clause

#include "nfs/walker.hpp"

#include "nfs/protocol.hpp"

#include <bit>

namespace rpcrdma::nfs {

bool walker::arguments(const operation& called) {
  reply_.bytes += called.results.longest;
  reply_.bounded = reply_.bounded && called.results.bounded;
  return pass(called.arguments.steps());
}

void walker::compound_arguments() {
  // The reply has a status, the same tag, and a count. If the call is damaged, it may also have the
  // number and the status of an operation that we never reach.
  reply_.bytes += 20;
  const std::uint32_t tag_length = stream_.u32();
  if (!pass_bytes(tag_length))
    return;
  reply_.bytes += wire::padded(tag_length);

  stream_.skip(4); // minorversion
  for (std::uint32_t left = stream_.u32(); left > 0; --left) {
    const operation* const next = next_operation();
    reply_.bytes += 4;
    if (next == nullptr || !arguments(*next))
      return;
  }
}

void walker::compound_results() {
  stream_.skip(4); // status
  if (!pass_bytes(stream_.u32()))
    return;
  for (std::uint32_t left = stream_.u32(); left > 0; --left) {
    const operation* const next = next_operation();
    // Nothing is to be found beyond the last result, which is often a long directory.
    if (next == nullptr || (left == 1 && !next->results.has_placeable) || !results(*next))
      return;
  }
}

const operation* walker::next_operation() {
  const std::uint32_t number = stream_.u32();
  if (!stream_.ok())
    return nullptr;
  const operation* const next = v4::find_operation(number);
  if (next == nullptr)
    stop_at_last_word();
  return next;
}

void walker::stop_at_last_word() {
  unknown_at_ = stream_.offset() - 4;
  reply_.bounded = false;
}

bool walker::pass(steps type) {
  while (!type.empty()) {
    const step head = type.front();
    if (!pass(head, type.subspan(1, head.body)) || !stream_.ok())
      return false;
    type = type.subspan(1U + head.body);
  }
  return true;
}

bool walker::pass(step head, steps body) {
  switch (head.kind) {
  case step_kind::fixed:
    stream_.skip(head.value);
    break;
  case step_kind::opaque:
    return pass_bytes(stream_.u32());
  case step_kind::placeable:
    return pass_placeable();
  case step_kind::optional:
    return stream_.u32() == 0 || pass(body);
  case step_kind::array:
    return pass_array(body);
  case step_kind::list:
    return pass_list(body);
  case step_kind::choice:
    return pass_choice(body);
  case step_kind::label:
  case step_kind::arm:
  case step_kind::otherwise:
    return pass(body);
  case step_kind::read_count:
    if (const std::uint32_t count = stream_.u32(); stream_.ok())
      found_->expect_result(count);
    break;
  case step_kind::reply_count:
    reply_.bytes += std::uint64_t{stream_.u32()} * head.value;
    break;
  case step_kind::attribute_request:
    return pass_attribute_request();
  case step_kind::expect_result:
    found_->expect_result(head.value);
    break;
  case step_kind::add_to_reply:
    reply_.bytes += head.value;
    break;
  case step_kind::avoid_chunks:
    reply_.avoid_write_chunks = true;
    break;
  case step_kind::absent_result:
    found_->absent_result();
    break;
  }
  return true;
}

bool walker::pass_array(steps element) {
  for (std::uint32_t left = stream_.u32(); left > 0; --left)
    if (!pass(element))
      return false;
  return true;
}

bool walker::pass_list(steps entry) {
  while (stream_.u32() != 0)
    if (!pass(entry))
      return false;
  return true;
}

bool walker::pass_choice(steps arms) {
  const std::uint32_t discriminant = stream_.u32();
  if (!stream_.ok())
    return false;
  for (bool matched = false; !arms.empty(); arms = arms.subspan(1U + arms.front().body)) {
    const step arm = arms.front();
    matched = matched || arm.kind == step_kind::otherwise || arm.value == discriminant;
    if (matched && arm.kind != step_kind::label)
      return pass(arms.subspan(1, arm.body));
  }
  stop_at_last_word(); // An extension may add an arm, as it may add an operation.
  return false;
}

bool walker::pass_bytes(std::uint32_t length) {
  // In two parts, because the sum can overflow a 32-bit size.
  stream_.skip(length);
  stream_.skip((0U - length) % 4);
  return stream_.ok();
}

bool walker::pass_placeable() {
  const std::uint32_t length = stream_.u32();
  const std::size_t offset = stream_.offset();
  if (!stream_.ok())
    return false;
  // A call is walked whole. A reply may lack what went by a chunk, which only the visitor knows.
  if (direction_ == wire::direction::call && length > (stream_.remaining() & ~std::size_t{3}))
    return false;
  return !found_->item(offset, length) || pass_bytes(length);
}

bool walker::pass_attribute_request() {
  const std::uint32_t word_count = stream_.u32();
  for (std::uint64_t index = 0; index < word_count && stream_.ok(); ++index) {
    reply_.bytes += 4; // The server's bitmap may be as long as the client's.
    for (std::uint32_t bits = stream_.u32(); bits != 0; bits &= bits - 1) {
      const auto bit = static_cast<unsigned>(std::countr_zero(bits));
      const std::optional<std::uint32_t> size = v4::longest_attribute((32 * index) + bit);
      reply_.bytes += size.value_or(0);
      reply_.bounded = reply_.bounded && size.has_value();
    }
  }
  return stream_.ok();
}

} // namespace rpcrdma::nfs
