// SPDX-License-Identifier: BSD-3-Clause
#pragma once

/// @file
/// Payload memory that messages and calls share, so that it need not be copied.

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
  /// Makes an empty buffer, which refers to no memory.
  buffer() noexcept = default;
  /// Shares the bytes of `other`, and does not copy them.
  buffer(const buffer& other) noexcept
      : data_(other.data_), size_(other.size_), owner_(other.owner_) {
    if (owner_ != nullptr)
      retain();
  }
  /// Takes over the share of `other`, and leaves it empty.
  buffer(buffer&& other) noexcept { swap(other); }
  /// Drops the share that this buffer had, and takes that of `other`.
  buffer& operator=(buffer other) noexcept {
    swap(other);
    return *this;
  }
  /// Drops this share. The last one returns the memory to the pool, or runs the region's
  /// `on_release`.
  ~buffer() {
    if (owner_ != nullptr)
      release();
  }

  /// Wraps the caller's memory, and owns nothing. It has to stay valid, and untouched, until the
  /// call or reply that it is given to completes.
  static buffer lend(std::span<std::byte> memory) noexcept {
    return {memory.data(), memory.size(), nullptr};
  }

  /// Returns the first byte. The bytes are writable even through a const buffer, and every copy
  /// sees a change.
  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  /// Returns the length in bytes that was asked for, even if the pool set more aside.
  [[nodiscard]] std::size_t size() const noexcept { return size_; }
  /// True if there are no bytes, as after a move or a `context::try_allocate` that failed.
  [[nodiscard]] bool empty() const noexcept { return size_ == 0; }
  /// Returns a view of the bytes. Unlike a copy of the buffer, it does not keep them alive.
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {data_, size_}; }

  /// Shares a part of the buffer, which keeps all of it alive. Throws `std::out_of_range` for a
  /// range past the end.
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
