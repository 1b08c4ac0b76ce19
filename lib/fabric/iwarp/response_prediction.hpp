// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// Lets one system call receive many FPDUs of a Read Response, each payload straight into its place.
//
// It guesses that the peer goes on as it began: the same size of segment, and nothing in between.
// A wrong guess harms nothing, since the bytes land in the part of our own sink that the response
// has yet to fill. They are moved out and taken in again, and the stream is not guessed at any
// more. An RDMA Write is never guessed at: its sink is the application's, and its length is
// unknown.

#include "fabric/iwarp/receiver.hpp"

#include <sys/uio.h>

#include <array>
#include <cstddef>
#include <span>

namespace rpcrdma::fabric::iwarp {

/// Lasts for one read. No I/O.
class response_prediction {
public:
  /// Needs `in.unannounced()` not to be empty.
  response_prediction(receiver& in, receiver::staging_area staging) noexcept;
  response_prediction(const response_prediction&) = delete;
  response_prediction& operator=(const response_prediction&) = delete;
  ~response_prediction() = default;

  /// Where the next bytes of the stream go.
  [[nodiscard]] std::span<iovec> pieces() noexcept { return std::span(pieces_).first(used_); }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// Passes the receiver the `count` bytes that have been put there. False if the guess was wrong.
  [[nodiscard]] bool commit(std::size_t count);

private:
  static constexpr std::size_t max_frames = 17; ///< 1 MiB, as we cut it.
  /// A trailer and the next header.
  using gap = std::array<std::byte, (2 * crc_size) + tagged_header_size>;

  void add(std::span<std::byte> piece) noexcept;
  void take_in_again(std::span<const iovec> misplaced, std::size_t count);

  receiver* in_;
  receiver::staging_area staging_;
  std::array<iovec, 2 * max_frames> pieces_{}; ///< Payloads and gaps, in turn.
  std::array<gap, max_frames> gaps_{};
  std::size_t used_ = 0;
  std::size_t size_ = 0;
};

} // namespace rpcrdma::fabric::iwarp
