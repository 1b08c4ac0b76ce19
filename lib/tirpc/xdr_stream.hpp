// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// libtirpc's XDR streams over a `message`.

#include <rpcrdma/message.hpp>

#include <rpc/rpc.h>

#include <functional>
#include <vector>

namespace rpcrdma::tirpc {

/// The type that libtirpc takes for every XDR routine.
template <class... Args> xdrproc_t xdr_routine(bool_t (*routine)(Args...)) noexcept {
  return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(routine));
}

/// Frees what `routine` allocated while it decoded `object`.
bool_t free_decoded(xdrproc_t routine, void* object) noexcept;

/// Reads a message, which outlives the decoder.
class xdr_decoder {
public:
  explicit xdr_decoder(const message& source) noexcept;
  xdr_decoder(const xdr_decoder&) = delete;
  xdr_decoder& operator=(const xdr_decoder&) = delete;
  ~xdr_decoder() = default;

  XDR* stream() noexcept { return &stream_; }

private:
  bool get(std::span<std::byte> to) noexcept;
  bool seek(std::size_t offset) noexcept;

  XDR stream_{};
  const message* source_;
  reader input_;
};

/// Builds a message. It copies every byte, since an XDR routine may encode from memory that does
/// not last; a long item is copied once, into memory that the device can use as it is.
class xdr_encoder {
public:
  /// Gives memory for a long item, or an empty buffer.
  using allocator = std::function<buffer(std::size_t)>;

  explicit xdr_encoder(allocator allocate) noexcept;
  xdr_encoder(const xdr_encoder&) = delete;
  xdr_encoder& operator=(const xdr_encoder&) = delete;
  ~xdr_encoder() = default;

  XDR* stream() noexcept { return &stream_; }
  message finish();

private:
  bool put(std::span<const std::byte> bytes) noexcept;
  bool put_long_item(std::span<const std::byte> bytes);
  bool seek(std::size_t offset) noexcept;
  void flush();

  XDR stream_{};
  allocator allocate_;
  message output_;
  std::vector<std::byte> tail_; ///< What follows the last long item. `xdr_setpos` works within it.
  std::size_t cursor_ = 0;      ///< In `tail_`.
};

} // namespace rpcrdma::tirpc
