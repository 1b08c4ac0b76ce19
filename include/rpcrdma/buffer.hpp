// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <rpcrdma/export.h>

#include <cstddef>
#include <span>
#include <utility>

namespace rpcrdma {

namespace detail {
struct region;
struct access;
} // namespace detail

/// Payload memory. A buffer from `context::allocate`, `context::register_region` or
/// `request::reply_buffer` is reference-counted: copies and slices share the bytes and keep them
/// alive. It holds no key, may be released on any thread, and may outlive its engine and context.
class RPCRDMA_API buffer {
public:
  buffer() noexcept = default;
  buffer(const buffer& other) noexcept
      : data_(other.data_), size_(other.size_), owner_(other.owner_) {
    if (owner_ != nullptr)
      retain();
  }
  buffer(buffer&& other) noexcept { swap(other); }
  buffer& operator=(buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~buffer() {
    if (owner_ != nullptr)
      release();
  }

  /// Wraps the caller's memory, and owns nothing. It has to stay valid, and untouched, until the
  /// call or reply that it is given to completes.
  static buffer lend(std::span<std::byte> memory) noexcept {
    return {memory.data(), memory.size(), nullptr};
  }

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {data_, size_}; }

  /// Shares a part of the buffer. Throws `std::out_of_range`.
  [[nodiscard]] buffer slice(std::size_t offset, std::size_t length) const;

private:
  friend struct detail::access;
  buffer(std::byte* data, std::size_t size, detail::region* owner) noexcept
      : data_(data), size_(size), owner_(owner) {}

  void retain() const noexcept;
  void release() const noexcept;
  void swap(buffer& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(owner_, other.owner_);
  }

  std::byte* data_ = nullptr;
  std::size_t size_ = 0;
  detail::region* owner_ = nullptr;
};

} // namespace rpcrdma
