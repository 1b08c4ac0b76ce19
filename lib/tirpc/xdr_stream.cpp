// SPDX-License-Identifier: BSD-3-Clause
#include "tirpc/xdr_stream.hpp"

#include "c/boundary.hpp"

#include <array>

namespace rpcrdma::tirpc {
namespace {

constexpr std::size_t long_item = 8192;

template <class Stream> Stream& owner_of(XDR* stream) noexcept {
  return *static_cast<Stream*>(stream->x_private);
}

/// A stream on which everything fails. Routines fall back to words when `x_inline` gives null.
constexpr XDR::xdr_ops failing_stream{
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

} // namespace

bool_t free_decoded(xdrproc_t routine, void* object) noexcept {
  XDR stream{};
  stream.x_op = XDR_FREE;
  stream.x_ops = &failing_stream;
  return routine(&stream, object);
}

xdr_decoder::xdr_decoder(const message& source) noexcept : source_(&source), input_(source) {
  static constexpr XDR::xdr_ops operations = [] {
    XDR::xdr_ops table = failing_stream;
    table.x_getlong = [](XDR* stream, long* value) -> bool_t {
      reader& input = owner_of<xdr_decoder>(stream).input_;
      *value = static_cast<long>(input.u32()); // Not sign-extended, as on libtirpc's own streams.
      return input.ok();
    };
    table.x_getbytes = [](XDR* stream, char* to, u_int length) -> bool_t {
      return owner_of<xdr_decoder>(stream).get(std::as_writable_bytes(std::span(to, length)));
    };
    table.x_getpostn = [](XDR* stream) {
      return static_cast<u_int>(owner_of<xdr_decoder>(stream).input_.offset());
    };
    table.x_setpostn = [](XDR* stream, u_int offset) -> bool_t {
      return owner_of<xdr_decoder>(stream).seek(offset);
    };
    return table;
  }();
  stream_.x_op = XDR_DECODE;
  stream_.x_ops = &operations;
  stream_.x_private = this;
}

xdr_encoder::xdr_encoder(allocator allocate) noexcept : allocate_(std::move(allocate)) {
  static constexpr XDR::xdr_ops operations = [] {
    XDR::xdr_ops table = failing_stream;
    table.x_putlong = [](XDR* stream, const long* value) -> bool_t {
      std::array<std::byte, 4> word{};
      wire::store32(word.data(), static_cast<std::uint32_t>(*value));
      return owner_of<xdr_encoder>(stream).put(word);
    };
    table.x_putbytes = [](XDR* stream, const char* from, u_int length) -> bool_t {
      return owner_of<xdr_encoder>(stream).put(std::as_bytes(std::span(from, length)));
    };
    table.x_getpostn = [](XDR* stream) {
      const auto& self = owner_of<xdr_encoder>(stream);
      return static_cast<u_int>(self.output_.size() + self.cursor_);
    };
    table.x_setpostn = [](XDR* stream, u_int offset) -> bool_t {
      return owner_of<xdr_encoder>(stream).seek(offset);
    };
    return table;
  }();
  stream_.x_op = XDR_ENCODE;
  stream_.x_ops = &operations;
  stream_.x_private = this;
}

bool xdr_decoder::get(std::span<std::byte> to) noexcept {
  if (to.size() > input_.remaining()) // Not to touch memory on the strength of a peer's length.
    return false;
  input_.copy(to);
  return input_.ok();
}

bool xdr_decoder::seek(std::size_t offset) noexcept {
  if (offset > source_->size())
    return false;
  input_ = reader(*source_, offset);
  return true;
}

bool xdr_encoder::put(std::span<const std::byte> bytes) noexcept {
  return c::guarded([&] {
           if (put_long_item(bytes))
             return;
           tail_.resize(std::max(tail_.size(), cursor_ + bytes.size()));
           std::ranges::copy(bytes, tail_.data() + cursor_);
           cursor_ += bytes.size();
         }) == RPCRDMA_OK;
}

bool xdr_encoder::put_long_item(std::span<const std::byte> bytes) {
  if (bytes.size() < long_item || cursor_ != tail_.size())
    return false;
  const buffer copy = allocate_(bytes.size());
  if (copy.empty())
    return false;
  std::ranges::copy(bytes, copy.data());
  flush();
  output_.append(copy.slice(0, bytes.size()));
  return true;
}

bool xdr_encoder::seek(std::size_t offset) noexcept {
  if (offset < output_.size() || offset - output_.size() > tail_.size())
    return false;
  cursor_ = offset - output_.size();
  return true;
}

void xdr_encoder::flush() {
  output_.append(std::span(tail_).first(cursor_));
  tail_.clear();
  cursor_ = 0;
}

message xdr_encoder::finish() {
  flush();
  return std::move(output_);
}

} // namespace rpcrdma::tirpc
