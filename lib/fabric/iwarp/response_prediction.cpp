// SPDX-License-Identifier: BSD-3-Clause
#include "fabric/iwarp/response_prediction.hpp"

#include <algorithm>
#include <vector>

namespace rpcrdma::fabric::iwarp {
namespace {

std::span<std::byte> bytes_of(const iovec& piece) noexcept {
  return {static_cast<std::byte*>(piece.iov_base), piece.iov_len};
}

} // namespace

response_prediction::response_prediction(receiver& in, receiver::staging_area staging) noexcept
    : in_(&in), staging_(staging) {
  std::span<std::byte> payload = in.prepare(staging).direct;
  std::span<std::byte> rest = in.unannounced();
  std::size_t segment = in.segment_size();
  for (gap& between : gaps_) {
    add(payload);
    add(std::span(between).first(trailer_size(segment) + tagged_header_size));
    if (rest.empty())
      break;
    segment = std::min(segment, rest.size());
    payload = rest.first(segment);
    rest = rest.subspan(segment);
  }
}

void response_prediction::add(std::span<std::byte> piece) noexcept {
  pieces_[used_++] = {piece.data(), piece.size()};
  size_ += piece.size();
}

bool response_prediction::commit(std::size_t count) {
  for (std::size_t next = 0; count != 0 && !in_->has_stopped(); next += 2) {
    const std::span<std::byte> payload = bytes_of(pieces_[next]);
    const std::span<std::byte> between = bytes_of(pieces_[next + 1]);
    const receiver::destination to = in_->prepare(staging_);
    if (to.direct.data() != payload.data() || to.direct.size() != payload.size()) {
      take_in_again(pieces().subspan(next), count);
      return false;
    }
    const std::size_t placed = std::min(count, payload.size());
    const std::size_t staged = std::min(count - placed, between.size());
    std::copy_n(between.data(), staged, to.staged.data());
    in_->commit(to, placed + staged);
    count -= placed + staged;
  }
  return true;
}

void response_prediction::take_in_again(std::span<const iovec> misplaced, std::size_t count) {
  std::vector<std::byte> saved;
  saved.reserve(count);
  for (const iovec& piece : misplaced) {
    const auto part = bytes_of(piece).first(std::min(piece.iov_len, count - saved.size()));
    saved.insert(saved.end(), part.begin(), part.end());
  }
  for (std::span rest(saved); !rest.empty() && !in_->has_stopped();) {
    const receiver::destination to = in_->prepare(staging_);
    const std::size_t placed = std::min(rest.size(), to.direct.size());
    const std::size_t staged = std::min(rest.size() - placed, to.staged.size());
    std::copy_n(rest.data(), placed, to.direct.data());
    std::copy_n(rest.data() + placed, staged, to.staged.data());
    in_->commit(to, placed + staged);
    rest = rest.subspan(placed + staged);
  }
}

} // namespace rpcrdma::fabric::iwarp
