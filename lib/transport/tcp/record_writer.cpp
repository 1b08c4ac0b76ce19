// SPDX-License-Identifier: BSD-3-Clause
#include "transport/tcp/record_writer.hpp"

namespace rpcrdma::detail::tcp {

[[gnu::noinline]] bool record_writer::add_in_pieces(const message_body& record) {
  const std::size_t earlier_loans = loans_.size();
  std::ranges::copy(wire::mark_for(record.size), extend(sizeof(wire::record_mark)));
  for (const message_body::part& each : record.parts) {
    const std::span<const std::byte> bytes = each.bytes.bytes();
    if (bytes.size() < least_loan) {
      std::ranges::copy(bytes, extend(bytes.size()));
      continue;
    }
    loans_.push_back({end_ - begin_ - before_last_loan_, bytes, &record, {}});
    before_last_loan_ = end_ - begin_;
    loaned_ += bytes.size();
  }
  return loans_.size() != earlier_loans;
}

[[gnu::noinline]] void record_writer::copy_loans(const message_body& record) {
  for (std::size_t index = 0; index < loans_.size(); ++index) {
    loan& each = loans_[index];
    if (each.lender != &record)
      continue;
    each.kept.assign(each.bytes.begin(), each.bytes.end());
    each.bytes = each.kept;
    each.lender = nullptr;
  }
}

// Leaves as much room as is queued, which keeps the cost of moving constant per byte.
[[gnu::noinline]] void record_writer::make_room(std::size_t size) {
  const std::size_t copied = end_ - begin_;
  buffer_.resize(std::max(buffer_.size(), size + (2 * copied)));
  std::memmove(buffer_.data(), buffer_.data() + begin_, copied);
  begin_ = 0;
  end_ = copied;
}

std::span<iovec> record_writer::gather(std::span<iovec> room, std::size_t limit) noexcept {
  std::size_t used = 0;
  std::size_t listed = 0;
  const auto list = [&](std::span<const std::byte> bytes) {
    if (!bytes.empty())
      room[used++] = {const_cast<std::byte*>(bytes.data()), bytes.size()};
    listed += bytes.size();
  };
  auto copied = std::span(buffer_).subspan(begin_, end_ - begin_);
  for (std::size_t index = 0; index < loans_.size(); ++index) {
    if (listed >= limit || used + 3 > room.size())
      return room.first(used);
    const loan& each = loans_[index];
    list(copied.first(each.copied_before));
    list(each.bytes);
    copied = copied.subspan(each.copied_before);
  }
  list(copied);
  return room.first(used);
}

void record_writer::advance(std::size_t count) noexcept {
  written_ += count;
  while (count != 0 && !loans_.empty()) {
    loan& first = loans_.front();
    const std::size_t copied = std::min(count, first.copied_before);
    const std::size_t lent = std::min(count - copied, first.bytes.size());
    first.copied_before -= copied;
    before_last_loan_ -= copied;
    begin_ += copied;
    first.bytes = first.bytes.subspan(lent);
    loaned_ -= lent;
    count -= copied + lent;
    if (first.bytes.empty())
      loans_.pop_front();
  }
  begin_ += count;
  if (begin_ == end_)
    begin_ = end_ = 0;
}

} // namespace rpcrdma::detail::tcp
