// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The outgoing half of a TCP connection: turns messages into records, and those into iovecs. No
// I/O.
//
// Marks and short pieces are copied into one buffer, in wire order, so a run of small messages is
// one iovec. A long piece stays where it is, as a loan from its message.

#include "engine/ring.hpp"
#include "transport/message_body.hpp"
#include "wire/record_marking.hpp"

#include <sys/uio.h>

namespace rpcrdma::detail::tcp {

class record_writer {
public:
  /// A shorter piece is cheaper to copy than to list.
  static constexpr std::size_t least_loan = 1024;

  /// Queues a message that is not empty, as one record. True if it has borrowed part of it. That
  /// must then stay as it is until `written` has reached the present `queued`, or until
  /// `give_back`.
  [[nodiscard]] bool add(const message_body& record) {
    if (record.size >= least_loan) [[unlikely]]
      return add_in_pieces(record);
    const wire::record_mark mark = wire::mark_for(record.size);
    std::byte* to = extend(mark.size() + record.size);
    std::memcpy(to, mark.data(), mark.size());
    record.copy_all(to + mark.size());
    return false;
  }
  /// Copies what has not left of a message, which is then free. The record still goes whole, since
  /// the stream cannot go on without it.
  void give_back(const message_body& record) {
    if (!loans_.empty()) [[unlikely]]
      copy_loans(record);
  }

  // Positions in the stream: how many bytes have been queued, and how many of them have left.
  [[nodiscard]] std::uint64_t queued() const noexcept { return written_ + unwritten(); }
  [[nodiscard]] std::uint64_t written() const noexcept { return written_; }
  [[nodiscard]] std::size_t unwritten() const noexcept { return end_ - begin_ + loaned_; }

  /// The next bytes of the stream, until they pass `limit` or fill `room`. They stay valid until
  /// the next call of anything else here.
  [[nodiscard]] std::span<iovec> gather(std::span<iovec> room, std::size_t limit) noexcept;
  /// That many of the gathered bytes have left.
  void advance(std::size_t count) noexcept;

private:
  struct loan {
    std::size_t copied_before = 0; ///< Bytes of the buffer between the last loan and this one.
    std::span<const std::byte> bytes;
    const message_body* lender = nullptr;
    std::vector<std::byte> kept; ///< Holds `bytes` once the lender has them back.
  };

  std::byte* extend(std::size_t size) {
    if (size > buffer_.size() - end_) [[unlikely]]
      make_room(size);
    return buffer_.data() + std::exchange(end_, end_ + size);
  }
  void make_room(std::size_t size);
  bool add_in_pieces(const message_body& record);
  void copy_loans(const message_body& record);

  std::vector<std::byte> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  ring<loan> loans_;
  std::size_t loaned_ = 0;           ///< The sum of the loans' `bytes`.
  std::size_t before_last_loan_ = 0; ///< The sum of their `copied_before`.
  std::uint64_t written_ = 0;
};

} // namespace rpcrdma::detail::tcp
