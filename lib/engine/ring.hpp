// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <algorithm>
#include <cstddef>
#include <utility>
#include <vector>

namespace rpcrdma::detail {

/// A queue that starts with no memory, and allocates only to grow past its longest so far.
template <class T> class ring {
public:
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  T& operator[](std::size_t index) noexcept { return slots_[(head_ + index) & (capacity_ - 1)]; }
  T& front() noexcept { return slots_[head_]; }

  void push_back(T item) {
    if (size_ == capacity_)
      grow();
    (*this)[size_++] = std::move(item);
  }
  T pop_front() noexcept {
    --size_;
    return std::move(slots_[std::exchange(head_, (head_ + 1) & (capacity_ - 1))]);
  }
  void clear() noexcept { size_ = 0; }

private:
  [[gnu::noinline]] void grow() {
    std::vector<T> larger(std::max<std::size_t>(8, 2 * capacity_));
    for (std::size_t i = 0; i < size_; ++i)
      larger[i] = std::move((*this)[i]);
    slots_ = std::move(larger);
    capacity_ = slots_.size();
    head_ = 0;
  }

  std::vector<T> slots_;
  std::size_t capacity_ = 0;
  std::size_t head_ = 0;
  std::size_t size_ = 0;
};

} // namespace rpcrdma::detail
