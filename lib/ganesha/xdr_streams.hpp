// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// libntirpc's XDR streams over a `message`. Its inline functions work on the window `x_v`, and call
// the stream's operations only to leave that window. Ganesha's READ and WRITE, and RPCSEC_GSS, also
// ask for a stream's bytes as vectors, which is what spares them a copy.

#include "ganesha/ntirpc.hpp"

#include <rpcrdma/message.hpp>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace rpcrdma::ganesha {

/// A stream that is a list of ranges of memory, with its window on one of them.
class xdr_ranges : public XDR {
public:
  xdr_ranges(const xdr_ranges&) = delete;
  xdr_ranges& operator=(const xdr_ranges&) = delete;
  /// XDR_DESTROY deletes the stream.
  virtual ~xdr_ranges() = default;

protected:
  struct range {
    std::uint8_t* data;
    std::size_t size; ///< The bytes that belong to the stream.
    std::size_t room; ///< How far `size` may grow.
  };

  xdr_ranges(const xdr_ops& operations, xdr_op direction) noexcept;
  /// What both directions do alike. Any other operation fails.
  static xdr_ops common_operations() noexcept;

  /// Counts what the inline functions have written to the window.
  void settle() noexcept;
  void enter(std::size_t index, std::size_t offset = 0) noexcept;
  bool seek(std::size_t to) noexcept;

  std::vector<range> ranges_;
  std::size_t current_ = 0;

private:
  [[nodiscard]] std::size_t position() const noexcept;
  /// Counts the ranges that hold these bytes, and describes them in `vectors` unless that is null.
  /// Returns -1 if the stream is too short.
  int describe(std::size_t start, std::size_t count, xdr_vio* vectors) noexcept;
};

/// Reads a message where it lies. RPCSEC_GSS privacy also decrypts it there.
class xdr_decoder : public xdr_ranges {
public:
  /// `source` has at least one byte, and lasts while anything that was decoded points into it.
  explicit xdr_decoder(const message& source);

private:
  static const xdr_ops& operations() noexcept;
  bool read(std::span<std::byte> to) noexcept;
};

/// Builds a message. Buffers that Ganesha hands over become parts of it, and are released when the
/// encoder is destroyed.
class xdr_encoder final : public xdr_ranges {
public:
  xdr_encoder();
  xdr_encoder(const xdr_encoder&) = delete;
  xdr_encoder& operator=(const xdr_encoder&) = delete;
  ~xdr_encoder() override;

  /// The message points into this encoder, which has to outlive it.
  [[nodiscard]] message finish();

private:
  static const xdr_ops& operations() noexcept;
  template <auto step, class... Args> static bool attempt(XDR* stream, Args... args) noexcept;

  bool write(const char* bytes, u_int count);
  bool write_word(std::uint32_t word);
  bool adopt(xdr_uio* buffers, u_int flags);
  bool split();
  bool add_gss_tokens(u_int start, xdr_vio* vectors, int count);

  /// Ends the last range where its bytes end.
  void close_range() noexcept;
  /// Goes on in a new range, with room for at least `count` bytes.
  void open_range(std::size_t count);
  std::uint8_t* new_block(std::size_t size);

  alignas(std::uint32_t) std::array<std::uint8_t, 1024> first_block_;
  std::vector<std::vector<std::uint8_t>> blocks_;
  std::span<std::uint8_t> unused_; ///< What the range that was closed last had left.
  std::vector<xdr_uio*> adopted_;
};

} // namespace rpcrdma::ganesha
