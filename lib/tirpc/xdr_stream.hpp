// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// libtirpc's XDR streams over a `message`, so that rpcgen's routines need no buffer in between.
// The adapter and the NFS programs both use them. They are built on the public API alone.

#include <rpcrdma/message.hpp>

#include <rpc/rpc.h>

#include <algorithm>
#include <array>
#include <exception>
#include <functional>
#include <string_view>

namespace rpcrdma::tirpc {

/// The type that libtirpc takes for every XDR routine.
template <class... Args> xdrproc_t xdr_routine(bool_t (*routine)(Args...)) noexcept {
  return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(routine));
}

/// A stream on which everything fails. Routines fall back to words when `x_inline` gives null.
inline constexpr XDR::xdr_ops failing_stream{
    .x_getlong = [](XDR*, long*) -> bool_t { return FALSE; },
    .x_putlong = [](XDR*, const long*) -> bool_t { return FALSE; },
    .x_getbytes = [](XDR*, char*, u_int) -> bool_t { return FALSE; },
    .x_putbytes = [](XDR*, const char*, u_int) -> bool_t { return FALSE; },
    .x_getpostn = [](XDR*) -> u_int { return 0; },
    .x_setpostn = [](XDR*, u_int) -> bool_t { return FALSE; },
    .x_inline = [](XDR*, u_int) -> std::int32_t* { return nullptr; },
    .x_destroy = [](XDR*) {},
    .x_control = [](XDR*, int, void*) -> bool_t { return FALSE; },
};

/// Frees what `routine` allocated while it decoded `object`. False if the routine fails or throws.
inline bool_t free_decoded(xdrproc_t routine, void* object) noexcept {
  XDR stream{XDR_FREE, &failing_stream, nullptr, nullptr, nullptr, 0};
  try {
    return routine(&stream, object);
  } catch (...) {
    return FALSE;
  }
}

/// A reader that XDR routines can read from too. A copy reads on by itself.
class xdr_decoder : public reader {
public:
  explicit xdr_decoder(const reader& source) noexcept : reader(source), start_(source) {}

  /// `xdr_setpos` can go to any offset from where this decoder started.
  XDR* stream() noexcept {
    static constexpr XDR::xdr_ops operations = [] {
      XDR::xdr_ops table = failing_stream;
      table.x_getlong = [](XDR* from, long* value) -> bool_t {
        *value = static_cast<long>(of(from).u32()); // Not sign-extended, as in libtirpc's streams.
        return of(from).ok();
      };
      table.x_getbytes = [](XDR* from, char* to, u_int length) -> bool_t {
        return of(from).get({to, length});
      };
      table.x_getpostn = [](XDR* from) { return static_cast<u_int>(of(from).offset()); };
      table.x_setpostn = [](XDR* from, u_int to) -> bool_t { return of(from).seek(to); };
      return table;
    }();
    stream_ = {XDR_DECODE, &operations, nullptr, this, nullptr, 0};
    return &stream_;
  }

  /// All of one of the last four strings or opaques that were decoded here. As a C string, a name
  /// would end early at a NUL that the peer put in it, and so name another file.
  [[nodiscard]] std::string_view whole(const char* text) const noexcept {
    // The newest comes first, because a freed string's address may have been used again.
    for (std::size_t age = 1; age <= std::min(read_count_, reads_.size()); ++age)
      if (const auto bytes = reads_[(read_count_ - age) % reads_.size()]; bytes.data() == text)
        return bytes;
    return {}; // An empty string has no bytes to read.
  }

private:
  static xdr_decoder& of(XDR* from) noexcept { return *static_cast<xdr_decoder*>(from->x_private); }

  bool get(std::span<char> to) noexcept {
    if (to.size() > remaining()) {
      skip(
          to.size()); // Fails the reader, and touches no memory on the strength of a peer's length.
      return false;
    }
    copy(std::as_writable_bytes(to));
    reads_[read_count_++ % reads_.size()] = {to.data(), to.size()};
    return ok();
  }

  bool seek(std::size_t to) noexcept {
    if (to < start_.offset() || to - start_.offset() > start_.remaining())
      return false;
    reader::operator=(start_);
    skip(to - offset());
    return true;
  }

  XDR stream_{};
  reader start_;
  std::array<std::string_view, 8> reads_{}; ///< Four items, each with its round-up.
  std::size_t read_count_ = 0;
};

/// Appends to a message, which outlives it and which nothing else changes meanwhile. It copies
/// every byte, since an XDR routine may encode from memory that does not last.
class xdr_encoder {
public:
  /// Gives memory that a device can use as it is, or an empty buffer. A long item is copied there,
  /// so that sending it takes no second copy.
  using allocator = std::function<buffer(std::size_t)>;

  explicit xdr_encoder(message& output, allocator allocate = {}) noexcept
      : allocate_(std::move(allocate)), output_(&output), start_(output.size()) {}
  xdr_encoder(const xdr_encoder&) = delete;
  xdr_encoder& operator=(const xdr_encoder&) = delete;
  ~xdr_encoder() = default;

  /// `xdr_setpos` can go back over what this encoder has written, to fill in a length or a count.
  XDR* stream() noexcept {
    static constexpr XDR::xdr_ops operations = [] {
      XDR::xdr_ops table = failing_stream;
      table.x_putlong = [](XDR* to, const long* value) -> bool_t {
        std::array<std::byte, 4> word{};
        wire::store32(word.data(), static_cast<std::uint32_t>(*value));
        return of(to).put(word);
      };
      table.x_putbytes = [](XDR* to, const char* from, u_int length) -> bool_t {
        return of(to).put(std::as_bytes(std::span(from, length)));
      };
      table.x_getpostn = [](XDR* to) { return static_cast<u_int>(of(to).position()); };
      table.x_setpostn = [](XDR* to, u_int offset) -> bool_t { return of(to).seek(offset); };
      return table;
    }();
    stream_ = {XDR_ENCODE, &operations, nullptr, this, nullptr, 0};
    return &stream_;
  }

  /// Ends the message at the stream's position. That drops what a routine has written and then
  /// taken back with `xdr_setpos`, and with it any marks.
  void finish() {
    if (ahead_ == 0)
      return;
    message shorter;
    shorter.append(*output_, 0, position());
    *output_ = std::move(shorter);
    ahead_ = 0;
  }

private:
  static constexpr std::size_t long_item = 8192;

  static xdr_encoder& of(XDR* to) noexcept { return *static_cast<xdr_encoder*>(to->x_private); }
  [[nodiscard]] std::size_t position() const noexcept { return output_->size() - ahead_; }

  bool put(std::span<const std::byte> bytes) noexcept {
    try {
      if (ahead_ != 0)
        bytes = overwrite(bytes);
      if (bytes.size() < long_item || !append_long_item(bytes))
        output_->append(bytes);
      return true;
    } catch (const std::exception&) {
      return false; // The caller is C.
    }
  }

  bool append_long_item(std::span<const std::byte> bytes) {
    const buffer copy = allocate_ ? allocate_(bytes.size()) : buffer();
    if (copy.empty())
      return false;
    std::ranges::copy(bytes, copy.data());
    output_->append(copy.slice(0, bytes.size()));
    return true;
  }

  /// Returns the bytes that reach past the end of the message.
  std::span<const std::byte> overwrite(std::span<const std::byte> bytes) noexcept {
    for (reader old(*output_, position()); ahead_ != 0 && !bytes.empty();) {
      const auto piece = old.some(bytes.size());
      // These bytes are writable and no one else's: this encoder copied them there.
      std::ranges::copy(bytes.first(piece.size()), const_cast<std::byte*>(piece.data()));
      bytes = bytes.subspan(piece.size());
      ahead_ -= piece.size();
    }
    return bytes;
  }

  bool seek(std::size_t offset) noexcept {
    if (offset < start_ || offset > output_->size())
      return false;
    ahead_ = output_->size() - offset;
    return true;
  }

  XDR stream_{};
  allocator allocate_;
  message* output_;
  std::size_t start_;
  std::size_t ahead_ = 0; ///< How many written bytes follow the position, after an `xdr_setpos`.
};

} // namespace rpcrdma::tirpc
